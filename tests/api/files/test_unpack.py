"""POST /files?format=tar: a directory in one upload."""

import base64
import gzip
import hashlib
import json
import os
import tarfile

import pytest

from api.files.helpers import GZIPPED, KIB, MIB, attributes, failure, noise, small_disk
from api.files.test_filesystems import volume  # noqa: F401 (a fixture)
from api.files.trees import (
    archive,
    describe,
    directory,
    hard_link,
    make_repository,
    make_sample,
    member,
    symlink,
)
from api.files.volumes import VOLUME
from api.filesystem.helpers import Watcher
from api.upgrade.helpers import upgrade
from support.waiting import wait_until

SOURCE, TOP = "/home/source", "/home/top"
PYTHON = """python3 -c 'import sys, tarfile
with tarfile.open(fileobj=sys.stdout.buffer, mode="w|{}", format=tarfile.{}_FORMAT) as opened:
    opened.add(".")'"""


def post_tar(client, body, path=TOP, headers=None, **query):
    return client.post(
        "/files", body, query={"path": path, "format": "tar", **query}, headers=headers
    )


def curl(sandbox, producer, path=TOP):
    url = f"localhost:49983/files?path={path}&format=tar"
    command = f"set -o pipefail; {producer} | curl -sS --fail-with-body -X POST -T - '{url}'"
    return json.loads(sandbox.sh(command, env={"LANG": "C.UTF-8"}))


def begin_tar(client, body, count):
    """A connection on which all but the first bytes of the body are still to be sent."""
    connection = client.connection()
    connection.send_head("POST", f"/files?path={TOP}&format=tar", {"Content-Length": len(body)})
    connection.send(body[:count])
    return connection


def names(sandbox, top=TOP):
    return sorted(sandbox.sh(f"find {top} -mindepth 1 -printf '%P\\n'").split())


def wait_for_unfinished_file(sandbox):
    wait_until(lambda: sandbox.sh("find /home -name '.envd-*'"), "a temporary file")


@pytest.mark.parametrize(
    "producer",
    [
        "tar c .",
        "tar cz --format=posix .",
        "tar c --format=ustar .",
        "tar c --format=oldgnu --label=backup --listed-incremental=/tmp/state .",
        "bsdtar -cf - .",
        "bsdtar -czf - .",
        "bsdtar -cf - --format=gnutar .",
        pytest.param(PYTHON.format("", "PAX"), id="python-pax"),
        pytest.param(PYTHON.format("gz", "GNU"), id="python-gnu"),
        f"curl -sS 'localhost:49983/files?path={SOURCE}&format=tar'",
    ],
)
def test_what_each_writer_makes_is_unpacked(daemon, sandbox, producer):
    make_sample(sandbox, SOURCE, long_names="ustar" not in producer)
    for _ in "into nothing", "over itself":
        reply = curl(sandbox, f"rm -f /tmp/state; cd {SOURCE} && {producer}")
        assert describe(sandbox, TOP) == describe(sandbox, SOURCE)
    assert reply["bytes"] == 1 + 511 + 512 + 513 + MIB + 1 + 29 + 6 * ("ustar" not in producer)


def test_times_keep_their_precision_and_range(daemon, sandbox):
    sandbox.sh(f"""mkdir {SOURCE}; cd {SOURCE}; touch -d @1.000000789 fine
        touch -d @-86400.25 early; touch -d @9000000000 late""")
    curl(sandbox, f"tar c --format=posix -C {SOURCE} .")
    assert describe(sandbox, TOP, "%T@") == describe(sandbox, SOURCE, "%T@")
    curl(sandbox, f"tar c --format=gnu -C {SOURCE} .")
    assert describe(sandbox, TOP) == describe(sandbox, SOURCE)


@pytest.mark.parametrize("writer", ["tar -S", "tar -S --format=posix", "bsdtar"])
def test_a_sparse_file_keeps_its_holes(daemon, sandbox, writer):
    sandbox.sh(f"mkdir {SOURCE}; truncate -s 9M {SOURCE}/holes {SOURCE}/only-holes")
    with sandbox.path(f"{SOURCE}/holes").open("r+b") as file:
        for index in range(1, 60):
            os.pwrite(file.fileno(), b"%d" % index, index * 128 * KIB)
    assert curl(sandbox, f"{writer} -cf - -C {SOURCE} .")["bytes"] < MIB
    assert describe(sandbox, TOP) == describe(sandbox, SOURCE)
    assert sandbox.path(f"{TOP}/holes").stat().st_blocks * 512 < MIB


@pytest.mark.release_only
def test_a_repository_goes_up_and_comes_back_by_curl(daemon, sandbox):
    make_repository(sandbox, SOURCE)
    curl(sandbox, f"tar cz -C {SOURCE} .")
    sandbox.sh(f"""set -o pipefail; mkdir /home/back; cd /home/back
        curl -sS --compressed 'localhost:49983/files?path={TOP}&format=tar' | tar xp""")
    assert describe(sandbox, "/home/back") == describe(sandbox, SOURCE)

    curl(sandbox, f"git -C {SOURCE} archive HEAD", "/home/export")
    assert sandbox.sh(f"git -C {SOURCE} --work-tree=/home/export status --porcelain") == ""


@pytest.mark.parametrize(
    "producer",
    [
        f"tar c --xattrs -C {SOURCE} .",
        f"bsdtar -cf - -C {SOURCE} .",
        f"curl -sS 'localhost:49983/files?path={SOURCE}&format=tar'",
    ],
)
def test_metadata_is_kept_and_other_attributes_are_not(daemon, sandbox, producer):
    metadata = {"user.e2b.Author": "é\nü", "user.e2b.a=b%20": ""}
    sandbox.write(f"{SOURCE}/d/f", "x")
    for name, value in {**metadata, "user.other": "1", "trusted.other": "1"}.items():
        for path in "d", "d/f":
            os.setxattr(sandbox.path(f"{SOURCE}/{path}"), name, value.encode())
    curl(sandbox, producer)
    assert attributes(sandbox, f"{TOP}/d") == attributes(sandbox, f"{TOP}/d/f") == metadata


def test_all_is_the_callers_with_no_set_id_bit_or_device(client, sandbox):
    body = archive(
        member("a/b/program", b"123", mode=0o6755, uid=7, uname="root"),
        directory("shared", mode=0o3775),
        symlink("link", "/etc/passwd"),
        member("pipe", kind=tarfile.FIFOTYPE),
        member("null", kind=tarfile.CHRTYPE, devmajor=1, devminor=3),
        member("loop", kind=tarfile.BLKTYPE, devmajor=7),
    )
    response = post_tar(client, body, "new/top", username="user")
    assert response.json() == {"entries": 4, "bytes": 3, "skipped": 2}
    assert sandbox.sh("cd /home/user; find new -printf '%p %M %u:%g\\n' | sort").splitlines() == [
        "new drwxr-xr-x user:user",
        "new/top drwxr-xr-x user:user",
        "new/top/a drwxr-xr-x user:user",
        "new/top/a/b drwxr-xr-x user:user",
        "new/top/a/b/program -rwxr-xr-x user:user",
        "new/top/link lrwxrwxrwx user:user",
        "new/top/pipe prw-r--r-- user:user",
        "new/top/shared drwxrwxr-t user:user",
    ]
    assert sandbox.sh("stat -c %U /etc/passwd") == "root\n"


def test_the_directory_itself_changes_only_if_it_is_new(client, sandbox):
    body = archive(directory("./", mode=0o700, mtime=5), member("./f"))
    for path in "/tmp", "/tmp/new":
        assert post_tar(client, body, path, username="user").status == 200
    assert (
        sandbox.sh("stat -c '%a %U' /tmp; stat -c '%a %U %Y' /tmp/new") == "1777 root\n700 user 5\n"
    )


def test_a_directory_that_exists_keeps_its_owner_and_mode(client, sandbox):
    body = archive(directory("tmp/", mode=0o755), member("tmp/a/f"), directory("tmp/a", mode=0o700))
    assert post_tar(client, body, "/", username="user").status == 200
    assert sandbox.sh("stat -c '%a %U' /tmp /tmp/a") == "1777 root\n700 user\n"


def test_a_set_group_id_directory_gives_its_group(client, sandbox):
    sandbox.sh(f"install -d -g developers -m 2775 {TOP}")
    body = archive(directory("d", mode=0o750), member("d/f"), member("e/f"), symlink("l", "d"))
    assert post_tar(client, body, username="user").status == 200
    assert set(sandbox.sh(f"find {TOP}/* -printf '%u:%g '").split()) == {"user:developers"}
    assert sandbox.sh(f"stat -c %a {TOP}/d {TOP}/e") == "2750\n2755\n"


def test_an_archive_that_begins_with_a_slash(daemon, sandbox):
    sandbox.write(f"{SOURCE}/d/f", "x")
    curl(sandbox, PYTHON.format("", "PAX").replace('"."', f'"{SOURCE}", arcname=""'))
    assert names(sandbox) == ["d", "d/f"]


@pytest.mark.parametrize("size", [0, 10 * KIB])
@pytest.mark.parametrize("option, name", [("-J", "xz"), ("--zstd", "zstd"), ("-j", "bzip2")])
def test_another_compression_is_named(client, sandbox, option, name, size):
    sandbox.write(f"{SOURCE}/f", noise(size))
    sandbox.sh(f"bsdtar -c {option} -f /tmp/packed -C {SOURCE} .")
    status, message = failure(post_tar(client, sandbox.read("/tmp/packed")))
    assert (status, f"compressed with {name}" in message) == (400, True)


def test_a_directory_that_the_archive_does_not_name_shows_the_change(client, sandbox):
    sandbox.sh(f"mkdir -p {TOP}/old; touch -d @5 {TOP}/old")
    assert (
        post_tar(client, archive(directory("old/new", mtime=7), member("old/new/a/f"))).status
        == 200
    )
    assert sandbox.path(f"{TOP}/old").stat().st_mtime > 5
    assert sandbox.path(f"{TOP}/old/new").stat().st_mtime == 7


def test_a_daemon_that_is_not_root_fills_read_only_directories(start_daemon, sandbox):
    start_daemon(user="user")
    make_sample(sandbox, SOURCE)
    for _ in range(2):
        curl(sandbox, f"LANG=C.UTF-8 bsdtar -cf - -C {SOURCE} .", "/home/user/top")
        assert describe(sandbox, "/home/user/top") == describe(sandbox, SOURCE)


@pytest.fixture
def outside(sandbox):
    """A directory beside the upload's, which the test must leave exactly as it was."""
    sandbox.write("/home/outside/file", "old", mode=0o600)
    sandbox.sh(
        f"mkdir {TOP}; ln -s ../outside {TOP}/old-link; ln -s ../outside/file {TOP}/file-link"
    )
    sandbox.sh(f"ln /home/outside/file {TOP}/twin; touch -d @5 /home/outside /home/outside/file")
    state = "cd /home; ls; find outside -printf '%p %m %u %T@\\n'; cat outside/file"
    before = sandbox.sh(state)
    yield
    assert sandbox.sh(state) == before


NEW = b"new"
ESCAPES = {
    "dots": [member("../outside/file", NEW)],
    "inner dots": [member("a/../../outside/new", NEW)],
    "only dots": [directory("..")],
    "absolute": [member("/home/outside/file", NEW)],
    "long dots": [member("./" * 100 + "../outside/file", NEW)],
    "new link": [symlink("l", "/home/outside"), member("l/file", NEW)],
    "new link as a directory": [symlink("l", "../outside"), directory("l/")],
    "link to a link": [symlink("l", "../outside"), hard_link("m", "l"), member("m/new", NEW)],
    "old link": [member("old-link/sub/new", NEW)],
    "old link as a directory": [directory("old-link")],
    "hard link with dots": [hard_link("h", "../outside/file")],
    "absolute hard link": [hard_link("h", "/home/outside/file")],
    "hard link through a link": [hard_link("h", "old-link/file")],
    "link for the top": [symlink(".", "/home/outside")],
}


@pytest.mark.parametrize("members", ESCAPES.values(), ids=ESCAPES)
def test_no_entry_leads_out_of_the_directory(client, sandbox, outside, members):
    status, message = failure(post_tar(client, archive(*members), username="user"))
    assert status == 400
    assert f"'{members[-1][0].name.rstrip('/')}" in message
    assert sandbox.path("/home/outside/file").stat().st_nlink == 2


def test_a_link_is_replaced_and_not_written_through(client, sandbox, outside):
    body = archive(
        symlink("new-link", "../outside/file"),
        hard_link("new-twin", "twin"),
        *(member(name, NEW) for name in ["new-link", "new-twin", "file-link", "twin"]),
    )
    assert post_tar(client, body, username="user").status == 200
    assert sandbox.sh(f"cd {TOP}; cat new-link new-twin file-link twin") == "new" * 4


@pytest.mark.parametrize("sent", [1024, 1024 + 512 + 100], ids=["between files", "within a file"])
@pytest.mark.parametrize("swap", ["rm -r d", "mv d /home/outside2"])
def test_a_link_swapped_in_meanwhile_is_not_followed(client, sandbox, sent, swap):
    body = archive(member("d/first", b"1"), member("d/second", b"2" * KIB))
    with begin_tar(client, body, sent) as connection:
        wait_until(sandbox.path(f"{TOP}/d/first").exists)
        if sent > 1024:
            wait_for_unfinished_file(sandbox)
        sandbox.sh(f"cd {TOP}; {swap}; mkdir -p /home/outside2; ln -s /home/outside2 d")
        connection.send(body[sent:])
        status, message = failure(connection.read_response())
    assert (status, "'d/second': a symbolic link is in the way" in message) == (400, True)
    assert set(names(sandbox, "/home/outside2")) <= {"first"}


def test_a_hard_link_makes_no_device_or_set_id_program(client, sandbox):
    sandbox.sh(f"mkdir {TOP}; cd {TOP}; mknod null c 1 3; touch program; chmod 4755 program")
    for target in "null", "program":
        assert post_tar(client, archive(hard_link("h", target))).status == 403
    assert names(sandbox) == ["null", "program"]


def test_files_and_directories_do_not_replace_each_other(client, sandbox):
    sandbox.write(f"{TOP}/d/f", "old")
    for entry, problem in [
        (member("d", NEW), "'d': a directory is in the way"),
        (directory("d/f"), "'d/f/': a file is in the way of a directory"),
        (member("d/f/g"), "'d/f/g': a file is in the way of a directory"),
    ]:
        assert failure(post_tar(client, archive(entry))) == (400, f"cannot unpack {problem}")
    assert (names(sandbox), sandbox.read(f"{TOP}/d/f")) == (["d", "d/f"], b"old")


def test_a_name_that_comes_again_wins(client, sandbox):
    body = archive(member("f", b"1"), member("f", b"2"), hard_link("f", "f"))
    assert post_tar(client, body).status == 200
    assert (names(sandbox), sandbox.read(f"{TOP}/f")) == (["f"], b"2")


def test_a_signature_is_not_enough(client, sandbox):
    client.init(accessToken="key")
    digest = hashlib.sha256(f"{TOP}:write::key".encode()).digest()
    query = {"path": TOP, "signature": "v1_" + base64.b64encode(digest).decode().rstrip("=")}
    stranger, body = client.using(token=None), archive(member("f"))
    status, message = failure(post_tar(stranger, body, **query))
    assert (status, "a signature is not enough" in message) == (401, True)
    assert not sandbox.path(TOP).exists()
    headers = {"Content-Type": "application/octet-stream"}
    assert stranger.post("/files", body, query=query, headers=headers).status == 200
    assert post_tar(client, body, "/home/other").status == 200


GOOD = archive(member("first", b"1"), member("second", b"2" * 2000))
SECOND = 1024


def pax(**records):
    return archive(member("first", b"1"), member("second", pax_headers=records))


DAMAGE = {
    "cut in content": (GOOD[: SECOND + 1000], "'second': the archive is cut off"),
    "cut in a header": (GOOD[: SECOND + 100], "the entry after 'first': the archive is cut off"),
    "cut between entries": (GOOD[:SECOND], "the entry after 'first': the archive is cut off"),
    "checksum": (GOOD[:SECOND] + b"X" + GOOD[SECOND + 1 :], "after 'first': the checksum"),
    "two archives": (archive(member("first", b"1")) + GOOD, "after 'first': it follows the"),
    "cut gzip": (gzip.compress(archive(member("first", b"1")))[:-4], "after 'first': invalid gzip"),
    "type": (archive(member("first", b"1"), member("second", kind=b"M")), "'second': its type"),
    "record": (pax(a="b").replace(b"6 a=b", b"9 a=b"), "after 'first': a record"),
    "size": (pax(size="-1"), "after 'first': a number"),
    "nul": (pax(path="second\0x"), "after 'first': a name has a NUL"),
    "old sparse": (pax(**{"GNU.sparse.size": "1"}), "use --sparse-version=1.0"),
    "name": (pax(path="a/" * 8193), "over the limit of 16384 bytes in a name"),
    "header": (pax(comment="x" * MIB), "over the limit of 1048576 bytes in a header"),
    "metadata": (pax(**{"SCHILY.xattr.user.e2b.k": "v" * 5000}), "metadata is over the limit"),
}


@pytest.mark.parametrize(("body", "problem"), DAMAGE.values(), ids=DAMAGE)
def test_damage_is_named_and_each_file_is_whole(client, sandbox, body, problem):
    sandbox.write(f"{TOP}/second", "old")
    status, message = failure(post_tar(client, body))
    assert status == 400
    assert problem in message
    assert names(sandbox) == ["first", "second"]
    assert sandbox.sh(f"cd {TOP}; cat first second") == "1old"


def test_a_request_that_is_amiss_makes_nothing(client, sandbox):
    for response, problem in [
        (post_tar(client, b""), "the archive is cut off"),
        (post_tar(client, b"PK" * 999), "this is not a tar archive"),
        (post_tar(client, GOOD, format="zip"), "unsupported format 'zip'"),
        (post_tar(client, GOOD, path=""), "needs the directory"),
        (post_tar(client, GOOD, path="/etc/passwd"), "not a directory"),
        (post_tar(client, GOOD, headers={"X-Metadata-A": "b"}), "x-metadata-a does not go with"),
        (post_tar(client, GOOD, headers={"Content-Type": "multipart/form-data"}), "not multipart"),
    ]:
        assert (response.status, problem in response.text) == (400, True), response
    assert not sandbox.path(TOP).exists()


def test_an_empty_archive_and_a_content_encoding(client, sandbox):
    assert post_tar(client, archive()).json()["entries"] == 0
    assert names(sandbox) == []
    assert post_tar(client, gzip.compress(GOOD), headers=GZIPPED).json()["entries"] == 2


def test_each_kind_of_filesystem_takes_an_archive(client, volume):  # noqa: F811
    for small, large in (b"colour=yellow", noise(2 * MIB)), (b"colour=red", noise(MIB)):
        members = [directory("d"), member("d/small", small, mode=0o750), member("d/e/large", large)]
        members += [symlink("d/link", "missing")] * volume.has_symbolic_links
        members += [hard_link("d/twin", "d/small")] * volume.has_hard_links
        response = post_tar(client, archive(*members), f"{VOLUME}/top", username="user")
        assert response.status == 200, response.body
        assert (volume.stored("top/d/small"), volume.stored("top/d/e/large")) == (small, large)
    found = client.run(f"cd {VOLUME}/top; find . ! -type d -printf '%P\\n'").stdout.decode().split()
    assert sorted(found) == sorted(info.name for info, _ in members[1:])
    if volume.has_owners_and_modes:
        assert client.run(f"stat -c '%U %a' {VOLUME}/top/d/small").stdout == b"user 750\n"


def test_a_watcher_sees_each_file_and_no_temporary_name(client, sandbox):
    sandbox.write(f"{TOP}/old", "old")
    watcher = Watcher(client, TOP)
    post_tar(client, archive(member("old", NEW), member("large", bytes(2 * MIB))))
    assert set(watcher.poll()) == {"CREATE old", "CREATE large"}


def test_a_full_disk_keeps_the_old_file(client, sandbox):
    small_disk(sandbox, "1m")
    sandbox.write("/disk/f", "old")
    response = post_tar(client, archive(member("f", bytes(2 * MIB))), "/disk")
    assert failure(response) == (507, "cannot unpack 'f': no space left on device")
    assert (names(sandbox, "/disk"), sandbox.read("/disk/f")) == (["f"], b"old")


@pytest.mark.parametrize("event", ["disconnect", "sigterm", "upgrade"])
@pytest.mark.parametrize("old", [["second"], []], ids=["overwrite", "new"])
def test_an_interruption_leaves_no_part_of_a_file(client, daemon, sandbox, event, old):
    client.init()
    sandbox.sh(f"mkdir {TOP}; cd {TOP}; for name in {' '.join(old)}; do printf old >$name; done")
    with begin_tar(client, GOOD, SECOND + 1000) as connection:
        wait_for_unfinished_file(sandbox)
        {
            "disconnect": connection.reset,
            "sigterm": daemon.stop,
            "upgrade": lambda: upgrade(client),
        }[event]()
    wait_until(lambda: names(sandbox) == ["first", *old], "the temporary file to go")
    assert sandbox.sh(f"cat {TOP}/*") == "1" + "old" * len(old)


@pytest.mark.daemon("-verbose")
def test_the_call_is_logged(client, daemon):
    post_tar(client, GOOD, "top", username="user")
    line = wait_until(lambda: [each for each in daemon.output.splitlines() if "/files" in each])[0]
    expected = {"path": "/home/user/top", "username": "user", "size": 2001, "files": 2}
    assert expected.items() <= json.loads(line).items()


@pytest.mark.heavy
def test_memory_is_constant_up_to_the_limit_on_entries(client, daemon, sandbox):
    def blocks(entries):
        return b"".join(info.tobuf() for info, _ in entries)

    sandbox.sh(f"mkdir {TOP}; mount -n -t tmpfs none {TOP}")
    folders = blocks(directory(f"{index // 200}/{index:0>90}") for index in range(30_000))
    devices = gzip.compress(blocks([member("null", kind=tarfile.CHRTYPE)]) * 10_000)
    daemon.reset_peak_memory()
    before = daemon.memory()
    response = post_tar(client, gzip.compress(folders, 1) + devices * 97 + gzip.compress(GOOD))
    assert failure(response) == (
        400,
        "cannot unpack 'first': it is over the limit of 1000000 entries in an archive",
    )
    assert daemon.memory("VmHWM") - before < 3 * MIB
