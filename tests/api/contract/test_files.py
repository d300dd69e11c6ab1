"""Downloads, uploads and compose."""

import gzip

import pytest

from api.contract.expected import (
    MODIFIED_HTTP,
    PLAIN_TEXT,
    TEXT,
    TIMESTAMP,
    assert_answer,
    assert_rest_error,
    entry,
)

NOTE = "docs/note.txt"
NOTE_HEADERS = {"Content-Disposition": "inline; filename=note.txt", "Last-Modified": MODIFIED_HTTP}


def written(path, **fields):
    return {"name": path.rpartition("/")[2], "path": f"/home/user/{path}", "type": "file", **fields}


def upload_parts(client, *parts):
    """Each part is a field name, a file name and content."""
    body = "".join(
        f'--edge\r\nContent-Disposition: form-data; name="{field}"; filename="{name}"\r\n'
        f"\r\n{content}\r\n"
        for field, name, content in parts
    )
    headers = {"Content-Type": "multipart/form-data; boundary=edge"}
    return client.post("/files?username=user", body + "--edge--\r\n", headers=headers)


@pytest.mark.parametrize(
    ("query", "content_type", "name", "content"),
    [
        (NOTE, PLAIN_TEXT, "filename=note.txt", b"hello"),
        ("docs/page", "text/html; charset=utf-8", "filename=page", b"<html>x</html>"),
        ("%C3%BC+%22b.bin", "application/octet-stream", "filename*=utf-8''%C3%BC%20%22b.bin", b"x"),
    ],
)
def test_download(user, query, content_type, name, content):
    response = user.get(f"/files?username=user&path={query}")
    headers = {
        "Accept-Ranges": "bytes",
        "Content-Disposition": f"inline; {name}",
        "Content-Type": content_type,
        "Last-Modified": MODIFIED_HTTP,
    }
    assert_answer(response, 200, headers)
    assert response.body == content


@pytest.mark.parametrize(
    ("sent", "status", "headers", "content"),
    [
        ({"Range": "bytes=1-3"}, 206, NOTE_HEADERS | {"Content-Range": "bytes 1-3/5"}, "ell"),
        ({"Range": "bytes=9-"}, 416, {"Content-Range": "bytes */5"}, TEXT),
        ({"If-Modified-Since": MODIFIED_HTTP}, 304, NOTE_HEADERS, ""),
        ({"Accept-Encoding": "gzip"}, 200, {"Content-Encoding": None}, "hello"),
    ],
)
def test_download_with_conditions(user, sent, status, headers, content):
    response = user.download(NOTE, sent)
    assert_answer(response, status, headers)
    assert response.text == content


def test_download_for_a_client_that_takes_only_gzip(user):
    response = user.download(NOTE, {"Accept-Encoding": "gzip, identity;q=0"})
    assert_answer(response, 200, {"Content-Encoding": "gzip", "Content-Type": PLAIN_TEXT})
    assert gzip.decompress(response.body) == b"hello"


@pytest.mark.parametrize(
    ("query", "headers", "status", "message"),
    [
        (f"username=user&path={NOTE}", {"Accept-Encoding": "br, identity;q=0"}, 406, TEXT),
        ("username=user&path=docs", {}, 400, TEXT),
        ("username=user&path=missing", {}, 404, "path '/home/user/missing' does not exist"),
        ("username=ghost&path=x", {}, 401, TEXT),
    ],
)
def test_download_failures(user, query, headers, status, message):
    assert_rest_error(user.get(f"/files?{query}", headers=headers), status, message)


def test_an_upload_sets_metadata_and_the_next_clears_it(user, sandbox):
    metadata = {"author": "Ada L", "run_id": "7"}
    response = user.upload(
        "new/file", b"abc", {"X-Metadata-Author": "Ada L", "X-Metadata-run_id": 7}
    )
    assert_answer(response, 200, {"Content-Type": PLAIN_TEXT})
    assert response.json() == [written("new/file", metadata=metadata)]
    expected = entry("new/file", size="3", modifiedTime=TIMESTAMP, metadata=metadata)
    assert user.call("Stat", {"path": "new/file"}) == {"entry": expected}

    response = user.upload("new/file", gzip.compress(b"abcd"), {"Content-Encoding": "gzip"})
    assert response.json() == [written("new/file")]
    assert sandbox.read("/home/user/new/file") == b"abcd"
    assert "metadata" not in user.call("Stat", {"path": "new/file"})["entry"]


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("file", {"X-Metadata-Key": "ü"}),
        ("file", {"Content-Type": "text/plain"}),
        (None, {}),
        ("docs", {}),
    ],
)
def test_upload_failures(user, path, headers):
    assert_rest_error(user.upload(path, b"abc", headers), 400)


def test_multipart_writes_the_parts_named_file(user, sandbox):
    parts = [
        ("file", "new/a", "one"),
        ("other", "new/x", "no"),
        ("file", "/home/user/new/b", "two"),
    ]
    response = upload_parts(user, *parts)
    assert_answer(response, 200, {"Content-Type": PLAIN_TEXT})
    assert response.json() == [written("new/a"), written("new/b")]
    assert sandbox.sh("cat /home/user/new/*") == "onetwo"


def test_multipart_refuses_a_path_twice(user):
    assert_rest_error(upload_parts(user, ("file", "a", "one"), ("file", "a", "two")), 400)


def test_compose_uses_up_its_sources(user, sandbox):
    request = {"source_paths": [NOTE, "docs/page"], "destination": "both", "username": "user"}
    response = user.post("/files/compose", json=request)
    assert_answer(response, 200, {"Content-Type": "application/json"})
    assert response.json() == written("both")
    assert sandbox.read("/home/user/both") == b"hello<html>x</html>"
    assert_rest_error(user.post("/files/compose", json=request), 404)
