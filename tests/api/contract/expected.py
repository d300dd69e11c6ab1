"""Expected values, with room for what the contract leaves open."""

import re
from unittest.mock import ANY

import pytest

from support.connect import RpcError

MODIFIED = "2025-03-04T05:06:07.890Z"
MODIFIED_HTTP = "Tue, 04 Mar 2025 05:06:07 GMT"

PLAIN_TEXT = "text/plain; charset=utf-8"
STATUS_OF_CODE = {
    "invalid_argument": 400,
    "failed_precondition": 400,
    "unauthenticated": 401,
    "not_found": 404,
    "already_exists": 409,
    "internal": 500,
    "unimplemented": 501,
}


class Matching:
    """Equals any string that a pattern matches in full."""

    def __init__(self, pattern):
        self.pattern = pattern

    def __eq__(self, other):
        return isinstance(other, str) and bool(re.fullmatch(self.pattern, other, re.DOTALL))

    def __repr__(self):
        return f"Matching({self.pattern!r})"


TEXT = Matching(".+")
TIMESTAMP = Matching(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.(\d{3}){1,3})?Z")


def entry(path, /, **fields):
    """A file's EntryInfo, given how it differs from the usual. None leaves a field out."""
    usual = {
        "name": path.rpartition("/")[2],
        "path": f"/home/user/{path}".rstrip("/"),
        "type": "FILE_TYPE_FILE",
        "mode": 0o644,
        "permissions": "-rw-r--r--",
        "owner": "user",
        "group": "user",
        "modifiedTime": MODIFIED,
    }
    return {name: value for name, value in (usual | fields).items() if value is not None}


def directory(path, /, **fields):
    # A directory's size is its filesystem's affair.
    usual = {"type": "FILE_TYPE_DIRECTORY", "mode": 0o755, "permissions": "drwxr-xr-x", "size": ANY}
    return entry(path, **usual | fields)


def assert_answer(response, status, headers):
    """The response has this status and at least these headers. None means absent."""
    found = {name: response.headers[name] for name in headers}
    assert (response.status, found) == (status, headers), response.body


def assert_rest_error(response, status, message=TEXT):
    json = {"Content-Type": "application/json; charset=utf-8", "X-Content-Type-Options": "nosniff"}
    assert_answer(response, status, json)
    assert response.json() == {"code": status, "message": message}


def assert_connect_error(response, code):
    assert_answer(response, STATUS_OF_CODE[code], {"Content-Type": "application/json"})
    assert response.json() == {"code": code, "message": TEXT}


def assert_fails(call, code, status=None):
    """call() raises an RpcError with this code, its HTTP status, and a message."""
    with pytest.raises(RpcError) as raised:
        call()
    error = raised.value
    assert (error.code, error.status, error.message) == (code, status or STATUS_OF_CODE[code], TEXT)


def assert_stream_fails(stream, code):
    """The stream's next message is its end, with this error."""
    assert_fails(lambda: next(stream), code, status=200)
