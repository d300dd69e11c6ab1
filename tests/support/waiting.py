"""Waiting for a condition that announces itself in no other way."""

import time


def wait_until(condition, what=None, timeout=20):
    """Polls condition() until it returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (result := condition()):
        if time.monotonic() > deadline:
            what = what or getattr(condition, "__qualname__", condition)
            raise AssertionError(f"waited {timeout} s for {what}; the last answer was {result!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return result
