"""What the tests of /files share."""

import os
import random
from urllib.parse import quote

from support.waiting import wait_until

KIB = 1024
MIB = 1024 * KIB
RAW = {"Content-Type": "application/octet-stream"}
FORM = {"Content-Type": "multipart/form-data; boundary=B"}
GZIPPED = {"Content-Encoding": "gzip"}
ACCEPT_GZIP = {"Accept-Encoding": "gzip"}
CLOSING = b"--B--\r\n"


def noise(size):
    return random.Random(size).randbytes(size)


def part(filename, content, name="file"):
    head = f'--B\r\nContent-Disposition: form-data; name="{name}"; filename="{filename}"\r\n\r\n'
    return head.encode() + content + b"\r\n"


def form(files):
    return b"".join(part(path, content) for path, content in files.items()) + CLOSING


def post_form(client, body, headers=None, path=None):
    query = {"path": path, "username": client.user}
    return client.post("/files", body, query=query, headers=FORM | (headers or {}))


def begin_upload(client, path, length, headers=RAW, username=None):
    """A connection on which the body is still to be sent."""
    connection = client.connection()
    target = "/files" if path is None else f"/files?path={quote(path)}"
    if username is not None:
        target += f"&username={username}"
    connection.send_head("POST", target, {"Content-Length": length, **headers})
    return connection


def entry(path, **more):
    return {"name": os.path.basename(path), "path": path, "type": "file", **more}


def failure(response):
    """The status and message of a JSON error."""
    body = response.json()
    assert body["code"] == response.status
    return response.status, body["message"]


def attributes(sandbox, path):
    file = sandbox.path(path)
    return {name: os.getxattr(file, name).decode() for name in os.listxattr(file)}


def small_disk(sandbox, size, options=""):
    sandbox.sh(f"mkdir /disk && mount -n -t tmpfs -o size={size}{options} small /disk")


def open_files(daemon):
    """The users' files that the daemon has open. Its output goes to a file of the fixture's."""
    descriptors = daemon.descriptors()
    found = [name for name in descriptors.values() if name != descriptors[1]]
    return [name for name in found if name.startswith(("/home", "/tmp", "/disk", "/var/tmp"))]


def wait_for_stage(daemon):
    wait_until(lambda: any("(deleted)" in name for name in open_files(daemon)), "a staged file")


def wait_for_no_open_files(daemon):
    wait_until(lambda: not open_files(daemon), "the daemon to close its files")
