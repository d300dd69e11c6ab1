"""Errors for clients, and lines for the user."""

import re
import sys


class RequestError(Exception):
    """A request that cannot be met, with the HTTP status that says so."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def body(self) -> dict[str, object]:
        return {"code": self.status, "message": str(self)}


def say(text: str, end: str = "\n") -> None:
    """The text may hold a guest's console, which must not control the user's terminal."""
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)
    try:
        print(text, end=end, file=sys.stderr, flush=True)
    except OSError:  # The terminal has closed, and there may still be sandboxes to save.
        return
