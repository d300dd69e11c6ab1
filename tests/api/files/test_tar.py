"""GET /files?format=tar: a directory in one download."""

import base64
import gzip
import hashlib
import http.client
import io
import os
import random
import stat
import tarfile

import pytest

from api.files.helpers import ACCEPT_GZIP, MIB, attributes, failure, wait_for_no_open_files

# tarfile leaves a symbolic link's time alone.
LISTING = r"""find . -mindepth 1 ! -type s -printf '%p %y %m %U:%G %n %l' \
    \( -type l -o -printf ' %Ts' \) -printf '\n' | sort"""
SUMS = "find . -type f -exec md5sum {} + | sort"


def get_tar(client, path, headers=None, **query):
    return client.get("/files", query={"path": path, "format": "tar", **query}, headers=headers)


def begin_tar(connection, path):
    connection.send_request("GET", f"/files?path={path}&format=tar", {})
    return connection.begin_response()


def names_in(response):
    with tarfile.open(fileobj=io.BytesIO(response.body)) as archive:
        return archive.getnames()


def assert_both_unpack_it(sandbox, archive, original, place):
    def unpack():
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r|", errorlevel=2) as opened:
            opened.extraction_filter = lambda member, _: member
            opened.extractall(f"{place}/python")

    sandbox.write("/tmp/archive.tar", archive)
    sandbox.sh(f"mkdir {place}/gnu && tar --xattrs -xpf /tmp/archive.tar -C {place}/gnu")
    sandbox.call(unpack)
    expected = sandbox.sh(f"cd {original} && {LISTING} && {SUMS}").splitlines()
    for copy in "gnu", "python":
        assert sandbox.sh(f"cd {place}/{copy} && {LISTING} && {SUMS}").splitlines() == expected


def test_every_kind_of_entry_survives(client, daemon, sandbox):
    top = "/home/user/tree"
    for size in 0, 1, 511, 512, 513, MIB + 1:
        sandbox.write(f"{top}/sizes/{size}", random.Random(size).randbytes(size))
    # Around the 100 bytes of a plain header, and where a record's length gains a digit.
    for length in *range(90, 97), *range(984, 990):
        sandbox.write(
            f"{top}/long/" + ("n" * 199 + "/") * (length // 200) + "n" * (length % 200), "x"
        )
    for name in "é\n\udce9", "é\udce9" * 60:
        sandbox.write(f"{top}/{name}", "odd")
    client.upload(f"{top}/tagged", b"x", {"X-Metadata-Author": "Some One"})
    os.setxattr(sandbox.path(f"{top}/sizes"), "user.e2b.a=b%3D", b"line\nbreak")
    sandbox.sh(f"""cd {top} && set -e
        mkdir -m 1777 empty; mkfifo pipe; mknod null c 1 3
        ln -s /etc outside; ln -s nowhere/{"t" * 200} dangling; ln -s . loop; ln sizes/513 hard
        install -m 4750 -o 3000000 -g 3000001 /dev/null setuid
        touch -d @-5 ancient; touch -d @10000000000 future""")
    sandbox.call(os.mknod, f"{top}/socket", stat.S_IFSOCK)

    response = get_tar(client, top)
    assert response.headers["Content-Type"] == "application/x-tar"
    assert response.headers["Content-Disposition"] == "attachment; filename=tree.tar"
    assert_both_unpack_it(sandbox, response.body, top, "/home")
    assert attributes(sandbox, "/home/gnu/tagged") == {"user.e2b.author": "Some One"}
    assert attributes(sandbox, "/home/gnu/sizes") == {"user.e2b.a=b%3D": "line\nbreak"}

    compressed = get_tar(client, top, ACCEPT_GZIP)
    assert compressed.headers["Content-Encoding"] == "gzip"
    assert gzip.decompress(compressed.body) == response.body
    wait_for_no_open_files(daemon)


def test_the_root_may_be_empty_relative_or_a_link(client, sandbox):
    sandbox.sh("cd /home/user && mkdir d && ln -s d link")
    assert get_tar(client, "/home/user/d").body == bytes(1024)
    sandbox.write("/home/user/d/f", "x")
    for path in "d", "link", "/home/user/d/":
        assert names_in(get_tar(client, path, username="user")) == ["f"]
    head = client.request("HEAD", "/files?path=/home&format=tar")
    assert (head.status, head.headers["Content-Type"]) == (200, "application/x-tar")


def test_refusals(client):
    assert failure(get_tar(client, "/missing")) == (404, "path '/missing' does not exist")
    assert get_tar(client, "/etc/passwd").status == 400
    assert failure(get_tar(client, "/tmp", format="zip")) == (
        400,
        "unknown format 'zip': the only one is tar",
    )
    assert get_tar(client, "/tmp", {"Accept-Encoding": "*;q=0"}).status == 406


def test_a_signed_url(client, sandbox):
    sandbox.write("/tmp/d/f", "x")
    client.init(accessToken="secret")
    digest = hashlib.sha256(b"/tmp/d:read::secret").digest()
    signature = "v1_" + base64.b64encode(digest).decode().rstrip("=")
    stranger = client.using(token=None)
    assert names_in(get_tar(stranger, "/tmp/d", signature=signature)) == ["f"]
    assert get_tar(stranger, "/tmp", signature=signature).status == 401
    assert get_tar(stranger, "/tmp/d").status == 401


@pytest.mark.parametrize("size", [30 * MIB + 1, 33 * MIB], ids=["shrinks", "grows"])
def test_changes_meanwhile_leave_the_archive_well_formed(client, sandbox, size):
    sandbox.write("/tmp/d/a", b"a" * (32 * MIB))
    sandbox.sh("cd /tmp/d && mkdir gone-dir now-link && touch gone now-pipe && echo last >z")
    with client.connection() as connection:
        response = begin_tar(connection, "/tmp/d")
        start = response.read(512)
        sandbox.sh(f"""cd /tmp/d && truncate -s {size} a && rm -r gone* now-*
            ln -s /etc now-link && mkfifo now-pipe""")
        with tarfile.open(fileobj=io.BytesIO(start + response.read())) as archive:
            assert archive.getnames() == ["a", "now-pipe", "z"]
            assert archive.getmember("now-pipe").isfifo()
            assert archive.extractfile("a").read() == (b"a" * size + bytes(2 * MIB))[: 32 * MIB]
            assert archive.extractfile("z").read() == b"last\n"


def test_a_file_too_large_for_a_plain_header_and_a_client_that_leaves(client, daemon, sandbox):
    sandbox.sh("mkdir /tmp/d && truncate -s 9G /tmp/d/sparse")
    with (
        client.connection() as connection,
        tarfile.open(fileobj=begin_tar(connection, "/tmp/d"), mode="r|") as archive,
    ):
        assert archive.next().size == 9 << 30
    wait_for_no_open_files(daemon)


def test_what_cannot_be_read_breaks_the_connection(start_daemon, sandbox):
    sandbox.write("/tmp/d/secret", "x", mode=0o600)
    client = start_daemon(user="user").client
    with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
        get_tar(client, "/tmp/d")


@pytest.mark.heavy
def test_a_hundred_thousand_files(client, daemon, sandbox):
    def make_tree():
        for directory in range(100):
            os.makedirs(f"/tmp/tree/{directory}")
            for number in range(1000):
                with open(f"/tmp/tree/{directory}/{number}", "wb") as file:
                    file.write(b"x" * (number if number % 50 == 0 else 0))

    sandbox.call(make_tree)
    archive = gzip.decompress(get_tar(client, "/tmp/tree", ACCEPT_GZIP).body)
    assert daemon.memory("VmHWM") < 8 * MIB
    assert_both_unpack_it(sandbox, archive, "/tmp/tree", "/tmp")
