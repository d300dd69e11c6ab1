"""What bake is doing, on one line of the terminal."""

import contextlib
import itertools
import shutil
import sys
import threading
from collections.abc import Iterator

ERASE_LINE = "\r\x1b[K"


@contextlib.contextmanager
def step(text: str) -> Iterator[None]:
    """Shows the text and counts the seconds. Nothing else may print meanwhile."""
    if not sys.stderr.isatty():
        yield
        return
    done = threading.Event()

    def count() -> None:
        for seconds in itertools.count():
            # A line that wraps could not be erased.
            line = f"{text}: {seconds} s"[1 - shutil.get_terminal_size().columns :]
            print(ERASE_LINE + line, end="", file=sys.stderr, flush=True)
            if done.wait(1):
                break
        print(ERASE_LINE, end="", file=sys.stderr, flush=True)

    counter = threading.Thread(target=count, daemon=True)
    counter.start()
    try:
        yield
    finally:
        done.set()
        counter.join()
