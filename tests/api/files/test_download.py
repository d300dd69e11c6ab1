"""GET and HEAD /files."""

import email
import gzip
import http.client
import os
import random
import stat

import pytest

from api.files.helpers import ACCEPT_GZIP, KIB, MIB, failure, wait_for_no_open_files

MODIFIED = "Fri, 02 Jan 2026 03:04:05 GMT"
EARLIER = "Fri, 02 Jan 2026 03:04:04 GMT"
NOISE = random.Random(1).randbytes(MIB)
TEXT = b"".join(b"line %d\n" % number for number in range(100_000))


@pytest.fixture(params=[1000, MIB], ids=["small", "large"])
def content(request, sandbox):
    """That of /tmp/f. A small file is answered from memory, and a large one with sendfile."""
    sandbox.write("/tmp/f", NOISE[: request.param])
    sandbox.sh(f"touch -d '{MODIFIED}' /tmp/f")
    return NOISE[: request.param]


def test_files_of_every_size_on_one_connection(client, daemon, sandbox):
    with client.connection() as connection:
        for size in 0, 1, 64 * KIB - 1, 64 * KIB, 64 * KIB + 1, 320 * KIB, len(TEXT):
            sandbox.write("/tmp/f", TEXT[:size])
            for method in "HEAD", "GET":
                connection.send_request(method, "/files?path=/tmp/f", {})
                response = connection.read_response(method)
                assert response.headers["Content-Length"] == str(size)
                assert response.body == (TEXT[:size] if method == "GET" else b"")
                connection.send_request(
                    method, "/files?path=/tmp/f", {"Accept-Encoding": "gzip, identity;q=0"}
                )
                response = connection.read_response(method)
                assert response.headers["Content-Encoding"] == "gzip"
                assert gzip.decompress(response.body) == (TEXT[:size] if method == "GET" else b"")
    wait_for_no_open_files(daemon)


def test_the_type_comes_from_the_extension_or_else_the_content(client, sandbox):
    for name, content, expected in [
        ("a.PNG", b"text", "image/png"),
        ("a.tar.gz", b"", "application/gzip"),
        ("a.json", b"{}", "application/json"),
        ("a.unknown", b"caf\xc3\xa9\n", "text/plain; charset=utf-8"),
        ("empty", b"", "text/plain; charset=utf-8"),
        ("page", b"\n <!DOCTYPE html>", "text/html; charset=utf-8"),
        ("not-a-page", b"<htmlx>", "text/plain; charset=utf-8"),
        ("picture", b"\x89PNG\r\n\x1a\n....", "image/png"),
        ("program", b"\x7fELF\x02\x01\x00", "application/octet-stream"),
    ]:
        sandbox.write(f"/tmp/{name}", content)
        assert client.download(f"/tmp/{name}").headers["Content-Type"] == expected, name


def test_any_name_fits_the_disposition(client, sandbox):
    for name, expected in [
        ("a.txt", "filename=a.txt"),
        ('a "b"\\;', r'filename="a \"b\"\\;"'),
        ("é 5%'.txt", "filename*=utf-8''%C3%A9%205%25%27.txt"),
        ("a\r\nb\udce9", "filename*=utf-8''a%0D%0Ab%E9"),
    ]:
        sandbox.write(f"/tmp/{name}", "x")
        assert (
            client.download(f"/tmp/{name}").headers["Content-Disposition"] == f"inline; {expected}"
        )


def test_what_cannot_be_downloaded(client, sandbox):
    sandbox.sh("cd /tmp && mkfifo pipe && ln -s nowhere dangling && ln -s loop loop")
    sandbox.call(os.mknod, "/tmp/socket", stat.S_IFSOCK)
    missing = client.using(user="user").download("a/../missing")
    assert failure(missing) == (404, "path '/home/user/missing' does not exist")
    for path in "/tmp/dangling", "/etc/passwd/x":
        assert failure(client.download(path)) == (404, f"path '{path}' does not exist")
    for path in "/tmp", None, "/tmp/pipe", "/tmp/socket", "/dev/zero", "/tmp/loop":
        assert failure(client.download(path))[0] == 400, path
    for headers in [
        {"Accept-Encoding": "br, identity;q=0"},
        {"Accept-Encoding": "*;q=0"},
        {"Accept-Encoding": "gzip, identity;q=0", "Range": "bytes=0-1"},
    ]:
        assert failure(client.download("/etc/passwd", headers))[0] == 406


def test_only_what_is_large_and_shrinks_is_compressed(client, sandbox):
    for content, headers, is_compressed in [
        (TEXT, ACCEPT_GZIP, True),
        (TEXT[: 8 * KIB], ACCEPT_GZIP, True),
        (TEXT[:1000], ACCEPT_GZIP, False),
        (NOISE, ACCEPT_GZIP, False),
        (TEXT[: 100 * KIB] + NOISE, ACCEPT_GZIP, False),
        (TEXT, {"Accept-Encoding": "gzip;q=0"}, False),
        (TEXT, ACCEPT_GZIP | {"If-Modified-Since": "Thu, 01 Jan 1998 00:00:00 GMT"}, False),
        (TEXT, ACCEPT_GZIP | {"Range": "bytes=0-"}, False),
    ]:
        sandbox.write("/tmp/f", content)
        response = client.download("/tmp/f", headers)
        assert response.headers["Content-Encoding"] == ("gzip" if is_compressed else None)
        assert "Accept-Encoding" in response.headers.get_all("Vary")
        assert (gzip.decompress(response.body) if is_compressed else response.body) == content


def test_one_range(client, content):
    size = len(content)
    for text, first, last in [
        ("1-3", 1, 3),
        ("0-0", 0, 0),
        ("990-", 990, size - 1),
        ("-10", size - 10, size - 1),
        ("-99999999", 0, size - 1),
        ("5-18446744073709551615", 5, size - 1),
        (f"{size}-, 2-4", 2, 4),
    ]:
        response = client.download("/tmp/f", {"Range": f"bytes={text}"})
        assert response.status == 206
        assert response.headers["Content-Range"] == f"bytes {first}-{last}/{size}"
        assert response.body == content[first : last + 1]
    for text in f"{size}-", "3-1", "-0", "x-y", "5", "", "1-2-3":
        response = client.download("/tmp/f", {"Range": f"bytes={text}"})
        assert (response.status, response.headers["Content-Range"]) == (416, f"bytes */{size}")
    for header in "lines=1-2", "bytes=0-,0-", "bytes=" + "1-1," * 65:
        response = client.download("/tmp/f", {"Range": header})
        assert (response.status, response.body) == (200, content)


def test_several_ranges(client, content):
    size = len(content)
    wanted = [(size - 5, size - 1), (0, 0), (10, size // 2)]
    header = "bytes=" + ", ".join(f"{first}-{last}" for first, last in wanted)
    response = client.download("/tmp/f", {"Range": header})
    assert response.status == 206
    head = f"Content-Type: {response.headers['Content-Type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + response.body).get_payload()
    assert [(each["Content-Range"], each.get_payload(decode=True)) for each in parts] == [
        (f"bytes {first}-{last}/{size}", content[first : last + 1]) for first, last in wanted
    ]


def test_conditions(client, daemon, content):
    for headers, status in [
        ({"If-Modified-Since": MODIFIED}, 304),
        ({"If-Modified-Since": "Friday, 02-Jan-26 03:04:05 GMT"}, 304),
        ({"If-Modified-Since": "Fri Jan  2 03:04:05 2026"}, 304),
        ({"If-Modified-Since": EARLIER}, 200),
        ({"If-Modified-Since": "yesterday"}, 200),
        ({"If-Unmodified-Since": MODIFIED}, 200),
        ({"If-Unmodified-Since": EARLIER}, 412),
        ({"If-Match": "*", "If-Unmodified-Since": EARLIER}, 200),
        ({"If-Match": '"tag"'}, 412),
        ({"If-None-Match": "*"}, 304),
        ({"If-None-Match": '"tag"', "If-Modified-Since": MODIFIED}, 200),
        ({"If-Range": MODIFIED, "Range": "bytes=0-1"}, 206),
        ({"If-Range": EARLIER, "Range": "bytes=0-1"}, 200),
        ({"If-Range": '"tag"', "Range": "bytes=0-1"}, 200),
    ]:
        response = client.download("/tmp/f", headers)
        assert (response.status, response.headers["Last-Modified"]) == (status, MODIFIED), headers
        assert response.body == {200: content, 206: content[:2]}.get(status, b"")
    wait_for_no_open_files(daemon)


def test_files_whose_size_lies_are_read_to_their_end(client, sandbox):
    assert client.download("/proc/meminfo").body.startswith(b"MemTotal:")
    assert client.download("/sys/class/net/lo/mtu").body == sandbox.read("/sys/class/net/lo/mtu")

    variables = {name: name * 100_000 for name in "ABCD"}
    sandbox.popen("echo $$ >/tmp/pid; exec sleep 100", env=variables)
    pid = sandbox.sh("until grep -qs sleep /proc/$(cat /tmp/pid)/comm; do :; done; cat /tmp/pid")
    path = f"/proc/{pid.strip()}/environ"
    assert len(sandbox.read(path)) > 400_000
    assert client.download(path).body == sandbox.read(path)
    assert gzip.decompress(client.download(path, ACCEPT_GZIP).body) == sandbox.read(path)


@pytest.fixture(params=[{}, {"Accept-Encoding": "gzip, identity;q=0"}], ids=["plain", "gzip"])
def under_way(request, client, sandbox):
    """A download of /tmp/f that has begun, and is too large for the sockets to hold."""
    sandbox.write("/tmp/f", NOISE * 32)
    with client.connection() as connection:
        connection.send_request("GET", "/files?path=/tmp/f", request.param)
        yield connection, connection.begin_response()


def test_a_file_that_shrinks_breaks_the_connection(sandbox, under_way):
    _, response = under_way
    os.truncate(sandbox.path("/tmp/f"), 30 * MIB)
    with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
        response.read()


def test_a_client_that_leaves_frees_the_file(daemon, under_way):
    connection, _ = under_way
    connection.reset()
    wait_for_no_open_files(daemon)
