"""POST /files: formats, names, owners and metadata."""

import gzip
import os
import random
import stat

import pytest

from api.files.helpers import (
    CLOSING,
    FORM,
    GZIPPED,
    KIB,
    MIB,
    RAW,
    attributes,
    begin_upload,
    entry,
    failure,
    form,
    part,
    post_form,
)


def test_content_arrives_whole_in_every_format(client, sandbox):
    for size in 0, 1, 64 * KIB, 64 * KIB + 1, 2 * MIB + 3, 100:
        for index in range(8):
            multipart, compressed, chunked = index & 1, index & 2, index & 4
            content = random.Random(index).randbytes(size)
            # The first path is new each time; the second grows and shrinks.
            for path in f"/home/user/{size}-{index}", "/home/user/again":
                body = form({"ignored": content}) if multipart else content
                body = gzip.compress(body, 1) if compressed else body
                if chunked:
                    body = [body[at : at + 50_000] for at in range(0, len(body), 50_000)]
                headers = (FORM if multipart else RAW) | (GZIPPED if compressed else {})
                assert client.upload(path, body, headers).json() == [entry(path)]
                assert sandbox.read(path) == content, (size, index, path)


def test_a_new_file_and_its_parents_belong_to_the_user(client, sandbox):
    response = client.using(user="user").upload("a/b/c.txt", b"x")
    assert response.json() == [entry("/home/user/a/b/c.txt")]
    listing = sandbox.sh("cd /home/user && stat -c '%U:%G %a' a a/b a/b/c.txt")
    assert listing.splitlines() == ["user:user 755", "user:user 755", "user:user 644"]


def test_filenames_are_whole_paths_and_other_parts_are_skipped(client, sandbox):
    names = {
        "d/é 100%25.txt": "/home/user/d/é 100%25.txt",
        r"back\\slash\x \"q\"": r'/home/user/back\slash\x "q"',
        "~/tilde": "/home/user/tilde",
        "/tmp/semi;colon": "/tmp/semi;colon",
    }
    body = part("/tmp/no", b"skipped", name="other") + form(dict.fromkeys(names, b"x"))
    response = post_form(client.using(user="user"), body)
    assert response.json() == [entry(path) for path in names.values()]
    assert [sandbox.read(path) for path in names.values()] == [b"x"] * 4
    assert not sandbox.path("/tmp/no").exists()


def test_a_form_without_files_writes_nothing(client):
    assert post_form(client, part("a", b"x", name="other") + CLOSING).json() == []


def test_a_multipart_body_split_at_every_byte(client, sandbox):
    files = {"/tmp/one": b"\r\n--Bx\r\n-", "/tmp/two": b"\r\n--B-\r"}
    body = form(files)
    splits = [[body[:at], body[at:]] for at in range(len(body))]
    for chunks in [*splits, [bytes([byte]) for byte in body]]:
        assert post_form(client, chunks).json() == [entry(path) for path in files]
        for path, content in files.items():
            assert sandbox.path(path).read_bytes() == content, chunks
            sandbox.path(path).unlink()


def test_a_byte_order_mark_does_not_hide_the_first_part(client):
    body = b"\xef\xbb\xbf" + form({"/tmp/a": b"1", "/tmp/b": b"2"})
    for pieces in body, [bytes([byte]) for byte in body]:
        assert post_form(client, pieces).json() == [entry("/tmp/a"), entry("/tmp/b")]


def test_gzip_members_may_follow_one_another(client, sandbox):
    body = gzip.compress(b"one ") + gzip.compress(b"two")
    assert client.upload("/tmp/f", body, GZIPPED).status == 200
    assert sandbox.read("/tmp/f") == b"one two"


def test_bad_requests_name_their_cause(client, sandbox):
    sandbox.sh("cd /tmp && mkdir dir && mkfifo pipe && touch file && ln -s loop loop")
    sandbox.call(os.mknod, "/tmp/socket", stat.S_IFSOCK)
    cases = [
        (client.upload("/tmp/dir", b"x"), 400, "is a directory"),
        (client.upload("/tmp/new/", b"x"), 400, "is a directory"),
        (client.upload("/tmp/pipe", b"x"), 400, "is a pipe"),
        (client.upload("/tmp/socket", b"x"), 400, "is a socket"),
        (client.upload("/tmp/file/x", b"x"), 400, "not a directory"),
        (client.upload("/tmp/loop", b"x"), 400, "link"),
        (client.upload("/tmp/" + "n" * 256, b"x"), 400, "too long"),
        (client.upload("~other/x", b"x"), 400, "~other"),
        (client.upload(None, b"x"), 400, "needs a path"),
        (client.upload("/tmp/x", b"x", {"Content-Type": "text/plain"}), 400, "text/plain"),
        (client.upload("/tmp/x", b"x", {"Content-Type": None}), 400, "Content-Type"),
        (client.upload("/tmp/x", b"x", {"Content-Type": "multipart/mixed"}), 400, "boundary"),
        (client.upload("/tmp/x", b"x", {"Content-Encoding": "br"}), 400, "'br'"),
        (client.upload("/tmp/x", b"not gzip at all", GZIPPED), 400, "gzip"),
        (client.upload("/proc/sys/kernel/hostname", b"x"), 403, "read-only"),
        (client.using(user="ghost").upload("/tmp/x", b"x"), 401, "ghost"),
        (post_form(client, b"no boundary here"), 400, "boundary"),
        (post_form(client, form({"": b"x"})), 400, "no filename"),
        (post_form(client, form({"/tmp/x\0y": b"x"})), 400, "NUL"),
        (post_form(client, form({"n" * 40_000: b"x"})), 413, "32768 bytes"),
    ]
    for response, status, cause in cases:
        assert response.status == status, response
        assert cause in failure(response)[1]
    assert sandbox.sh("ls /tmp").split() == ["dir", "file", "loop", "pipe", "socket"]


def test_the_same_path_twice_keeps_the_first(client, sandbox):
    others = {f"f{number}": b"" for number in range(40)}
    response = post_form(client, form({"a": b"first", **others, "/root/a": b"second"}))
    assert failure(response) == (
        400,
        "path '/root/a' comes twice in one upload; only the first was written",
    )
    assert sandbox.read("/root/a") == b"first"
    assert post_form(client, form({"a": b"1", "b": b"2"}), path="/tmp/one").status == 400


def test_a_refused_upload_is_not_asked_for_its_body(client):
    headers = RAW | {"Expect": "100-continue", "X-Metadata-K": "é"}
    with begin_upload(client, "/tmp/f", 10 * MIB, headers) as connection:
        assert connection.read_head().startswith("HTTP/1.1 400")


def test_metadata_goes_on_every_file_and_replaces_the_whole_set(client, sandbox):
    paths = ["/home/user/a", "/home/user/b"]
    headers = {"X-Metadata-Author": ["First One", "second"], "x-metadata-EMPTY": ""}
    response = post_form(client, form(dict.fromkeys(paths, b"x")), headers)
    metadata = {"author": "First One", "empty": ""}
    assert response.json() == [entry(path, metadata=metadata) for path in paths]
    assert attributes(sandbox, paths[1]) == {"user.e2b.author": "First One", "user.e2b.empty": ""}

    os.setxattr(sandbox.path(paths[0]), "user.other", b"stays")
    response = client.upload(paths[0], b"y", {"X-Metadata-New": "1"})
    assert response.json() == [entry(paths[0], metadata={"new": "1"})]
    assert attributes(sandbox, paths[0]) == {"user.other": "stays", "user.e2b.new": "1"}
    assert client.upload(paths[0], b"z").json() == [entry(paths[0])]
    assert attributes(sandbox, paths[0]) == {"user.other": "stays"}


def test_bad_metadata_writes_nothing(client, sandbox):
    for headers in [
        {"X-Metadata-": "v"},
        {"X-Metadata-K": "é"},
        {"X-Metadata-K": "a\tb"},
        {"X-Metadata-" + "k" * 247: "v"},
        {"X-Metadata-A": "v" * 2038, "X-Metadata-B": "v" * 2039},
    ]:
        status, message = failure(client.upload("/home/user/d/f", b"x", headers))
        assert (status, "metadata" in message) == (400, True)
    assert not sandbox.path("/home/user/d").exists()
    assert client.upload("/home/user/f", b"x", {"X-Metadata-" + "k" * 246: "v"}).status == 200


def test_a_filesystem_without_attributes_reports_no_metadata(client, sandbox):
    sandbox.sh("mkdir /plain && mount -n -t ramfs plain /plain")
    for content in b"new", b"an overwrite, with no fallocate either", bytes(MIB), b"short":
        body = form({"/plain/f": content, "/home/user/f": content})
        assert post_form(client, body, {"X-Metadata-K": "v"}).json() == [
            entry("/plain/f"),
            entry("/home/user/f", metadata={"k": "v"}),
        ]
        assert sandbox.read("/plain/f") == content


def test_a_long_reply_is_whole(client):
    paths = [f"/home/user/many/{number}" for number in range(300)]
    response = post_form(client, form(dict.fromkeys(paths, b"x")), {"X-Metadata-K": "v" * 2000})
    assert response.json() == [entry(path, metadata={"k": "v" * 2000}) for path in paths]


@pytest.mark.daemon(user="user")
def test_a_daemon_that_is_not_root_writes_as_itself(client, sandbox):
    for content in b"new", bytes(MIB):
        assert client.upload("d/f", content).json() == [entry("/home/user/d/f")]
        assert sandbox.read("/home/user/d/f") == content
    assert client.upload("/etc/passwd", b"x").status == 403
    assert client.using(user="root").upload("/tmp/f", b"x").status == 403


def test_a_header_sets_the_mode(client, sandbox):
    sandbox.sh("install -m 4700 /dev/null /tmp/old")
    for mode in "0777", "400", "0":
        files = form({"/tmp/old": b"x", f"/tmp/{mode}/new": b"x"})
        assert post_form(client, files, {"X-File-Mode": mode}).status == 200
        modes = sandbox.sh(f"cd /tmp; stat -c %a old {mode}/new {mode}").split()
        assert [int(each, 8) for each in modes] == [int(mode, 8), int(mode, 8), 0o755]
    for mode in "4755", "0o755", "rwx", "-1", "8", "7" * 30, "":
        status, message = failure(client.upload("/tmp/refused", b"x", {"X-File-Mode": mode}))
        assert (status, message.startswith(f"X-File-Mode '{mode}' is not")) == (400, True)
    assert not sandbox.path("/tmp/refused").exists()
