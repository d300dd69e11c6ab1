"""Every call of /files and /files/compose leaves one record, with no content and no secret."""

import json

import pytest

from api.files.helpers import form, post_form
from support.waiting import wait_until

FIELDS = "method", "path", "username", "size", "files", "error"


@pytest.mark.daemon("-verbose")
def test_every_transfer_is_logged(client, daemon):
    client.init(accessToken="secret-token")
    user = client.using(user="user")
    user.upload("a", b"secret content", {"X-Metadata-K": "secret value"})
    post_form(client, form({"/tmp/b": b"12", "/tmp/c": b"345"}))
    user.download("a")
    client.download("/missing")
    client.using(user="stranger").upload("/tmp/x", b"")
    client.get("/files", query={"path": "/tmp", "format": "tar"})
    client.post("/files/compose", json={"source_paths": ["/tmp/b", "/tmp/c"], "destination": "/d"})
    client.post("/files/compose", json={"source_paths": ["/tmp/b"], "destination": "/d"})

    def records():
        lines = [json.loads(line) for line in daemon.output.splitlines() if " /files" in line]
        return len(lines) >= 8 and [tuple(map(line.get, FIELDS)) for line in lines]

    found = wait_until(records)
    assert "stranger" in found[4][-1]
    assert found == [
        ("POST /files", "/home/user/a", "user", 14, None, None),
        ("POST /files", "/tmp/c", "root", 5, 2, None),
        ("GET /files", "/home/user/a", "user", 14, None, None),
        ("GET /files", "/missing", "root", None, None, "path '/missing' does not exist"),
        ("POST /files", "/tmp/x", "stranger", 0, None, found[4][-1]),
        ("GET /files", "/tmp", "root", None, None, None),
        ("POST /files/compose", "/d", "root", 5, None, None),
        ("POST /files/compose", "/d", "root", 0, None, "path '/tmp/b' does not exist"),
    ]
    assert "secret" not in daemon.output
