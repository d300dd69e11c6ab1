"""One suite for every kind of filesystem. guest/slow_test_nfs.py runs it on NFS."""

import contextlib
import http.client
import io
import socket
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from api.files import volumes
from api.files.helpers import KIB, MIB, begin_upload, form, noise, post_form
from api.files.volumes import VOLUME
from api.filesystem.helpers import Watcher
from support.connect import RpcError
from support.waiting import wait_until

LOCAL = [volumes.ext4, volumes.tmpfs, volumes.overlayfs]
FILE = f"{VOLUME}/d/f"


@pytest.fixture(
    params=[
        *(pytest.param(kind, marks=pytest.mark.release_only) for kind in [*LOCAL, volumes.s3fs]),
        volumes.rclone,
    ]
)
def volume(request, sandbox):
    with volumes.mounted(sandbox, request.param) as volume:
        yield volume


def sh(client, command):
    process = client.run(command)
    assert process.exit_code == 0, process.stderr
    return process.stdout.decode()


def upload(client, path, content, headers=None):
    response = client.upload(path, content, headers)
    assert response.status == 200, response.body
    return response.json()[0]


def listing(client, path):
    entries = client.call("ListDir", {"path": path, "depth": 9}).get("entries", [])
    return [each["path"].removeprefix(f"{path}/") for each in entries]


def archive(body):
    """The content of each regular file in a tar."""
    with tarfile.open(fileobj=io.BytesIO(body)) as tar:
        return {each.name: tar.extractfile(each).read() for each in tar if each.isfile()}


def test_uploads_and_overwrites(client, volume):
    upload(client, FILE, b"colour=yellow")
    watcher = Watcher(client, VOLUME, recursive=True, allowNetworkMounts=True)
    if volume.has_hard_links:
        sh(client, f"ln {FILE} {VOLUME}/link")
    watcher.poll()
    sizes = [64 * KIB, 64 * KIB + 1, 3 * MIB, 100 * KIB, 0, 1]
    for content in [b"colour=red", *map(noise, sizes)]:
        for body in content, [content[:7], content[7:]] if content[7:] else content:
            upload(client, FILE, body)
            assert volume.stored("d/f") == content
            assert client.download(FILE).body == content
    assert set(watcher.poll()) == {"WRITE d/f"}
    assert listing(client, f"{VOLUME}/d") == ["f"]
    if volume.has_hard_links:
        assert volume.stored("link") == noise(1)

    parts = {f"{VOLUME}/part{number}": noise(number * 50 * KIB) for number in (1, 2)}
    assert post_form(client, form(parts)).status == 200
    request = {"source_paths": list(parts), "destination": FILE}
    assert client.post("/files/compose", json=request).status == 200
    assert volume.stored("d/f") == b"".join(parts.values())
    assert not [name for name in listing(client, VOLUME) if name.startswith("part")]


def test_a_failed_upload_changes_nothing(client, volume):
    upload(client, FILE, b"precious")
    for path in FILE, f"{VOLUME}/d/new/file":
        with begin_upload(client, path, MIB) as connection:
            connection.send(noise(MIB)[:-1])
            connection.socket.shutdown(socket.SHUT_WR)
            assert connection.read_response().status == 400
    assert volume.stored("d/f") == b"precious"
    assert listing(client, f"{VOLUME}/d") == ["f"]


def test_metadata_owners_and_modes(client, volume):
    for user, key, mode in ("user", "a", "0750"), ("root", "b", "0604"):
        headers = {f"X-Metadata-{key}": "1", "X-File-Mode": mode}
        reply = upload(client.using(user=user), FILE, key.encode(), headers)
        found = client.call("Stat", {"path": FILE})["entry"]
        expected = {key: "1"} if volume.has_metadata else None
        assert reply.get("metadata") == found.get("metadata") == expected
        assert volume.stored("d/f") == key.encode()
        if volume.has_owners_and_modes:
            assert sh(client, f"stat -c '%U %#a' {FILE}") == f"{user} {mode}\n"


def test_a_tree_is_moved_listed_packed_and_removed(client, volume):
    files = {"bin/tool": b"tool", "lib/x": noise(200 * KIB), "lib/y": b""}
    for name, content in files.items():
        upload(client, f"/tmp/tree/{name}", content, {"X-Metadata-K": "v"})
    sh(client, "ln -s ../lib/x /tmp/tree/bin/x")
    names = ["bin", "bin/tool", "bin/x", "lib", "lib/x", "lib/y"]
    move_in = {"source": "/tmp/tree", "destination": f"{VOLUME}/in/tree"}
    if not volume.has_symbolic_links:
        with pytest.raises(RpcError, match="cannot copy '/tmp/tree/bin/x'"):
            client.call("Move", move_in)
        assert listing(client, "/tmp/tree") == names
        assert listing(client, VOLUME) == []
        sh(client, "rm /tmp/tree/bin/x")
        names.remove("bin/x")

    client.call("Move", move_in)
    client.call("Move", {"source": f"{VOLUME}/in/tree", "destination": f"{VOLUME}/in/renamed"})
    assert listing(client, f"{VOLUME}/in") == ["renamed", *(f"renamed/{name}" for name in names)]
    assert volume.stored("in/renamed/lib/x") == files["lib/x"]
    tar = client.get("/files", query={"path": f"{VOLUME}/in/renamed", "format": "tar"})
    assert archive(tar.body) == files

    client.call("Move", {"source": f"{VOLUME}/in/renamed/lib", "destination": "/tmp/back"})
    assert client.download("/tmp/back/x").body == files["lib/x"]
    client.call("Remove", {"path": f"{VOLUME}/in"})
    assert "in" not in listing(client, VOLUME)


@pytest.mark.parametrize("way", ["upload", "move", "tar"])
def test_an_empty_file_is_stored_by_the_time_of_the_reply(client, volume, way):
    """rclone may store one after its close has returned. A rename meanwhile would lose it."""
    sh(client, "for n in $(seq 60); do mkdir /tmp/$n; : >/tmp/$n/empty; done")
    tar = client.get("/files", query={"path": "/tmp/1", "format": "tar"}).body
    for number in range(1, 61):
        place = f"{VOLUME}/{number}"
        if way == "upload":
            upload(client, f"{place}/empty", b"")
        elif way == "move":
            client.call("Move", {"source": f"/tmp/{number}", "destination": place})
        else:
            query = {"path": place, "format": "tar"}
            assert client.post("/files", tar, query=query).status == 200
        assert volume.stored(f"{number}/empty") == b""
        assert client.download(f"{place}/empty").status == 200


def test_a_download_beside_overwrites_is_wholly_one_version(client, volume):
    for size in 10 * KIB, 4 * MIB:
        versions = [b"a" * size, b"b" * (size + 1)]
        upload(client, FILE, versions[0])

        def overwrite(content):
            for _ in range(6):
                upload(client, FILE, content)

        is_whole = []
        with ThreadPoolExecutor(2) as pool:
            writers = [pool.submit(overwrite, content) for content in versions]
            while not all(each.done() for each in writers):
                # An overwrite breaks off the download of a large file.
                breaks = (ConnectionError, http.client.IncompleteRead) if size > MIB else ()
                with contextlib.suppress(*breaks):
                    is_whole.append(client.download(FILE).body in versions)
        is_whole.append(client.download(FILE).body in versions)
        assert set(is_whole) == {True}
        for each in writers:
            each.result()
        assert volume.stored("d/f") in versions


# rclone itself stalls for 5 s whenever a file is removed while it is being written.
@pytest.mark.parametrize("volume", [volumes.ext4, volumes.s3fs], indirect=True)
@pytest.mark.release_only
def test_a_download_beside_uploads_and_removes_is_wholly_one_version(client, volume):
    versions = [b"a" * 300 * KIB, b"b" * (300 * KIB + 1)]

    seen = set()

    def upload_and_remove(content):
        rounds = 0
        while (rounds := rounds + 1) <= 30 or (content not in seen and rounds < 1000):
            # Refused only if the other client removes it meanwhile.
            response = client.upload(FILE, content)
            assert response.status == 200 or "was removed" in response.text
            client.call("Remove", {"path": FILE})

    def download(writers):
        while not all(each.done() for each in writers):
            response = client.download(FILE)
            assert response.status in (200, 404, 409), response
            if response.status == 200:
                seen.add(response.body)

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(upload_and_remove, content) for content in versions]
        readers = [pool.submit(download, writers) for _ in range(2)]
    for each in writers + readers:
        each.result()
    assert sorted((len(body), set(body)) for body in seen) == [(len(v), set(v)) for v in versions]


@pytest.mark.parametrize("cached", [b"", b"colo"])
def test_a_download_from_a_bucket_does_not_trust_a_cached_size(client, sandbox, cached):
    """A stat in the middle of an overwrite can leave such a size in the kernel's cache."""
    with volumes.mounted(sandbox, volumes.s3fs) as volume:
        for query in {"path": FILE}, {"path": f"{VOLUME}/d", "format": "tar"}:
            upload(client, FILE, cached)
            client.call("Stat", {"path": FILE})
            volume.objects["d/f"] = b"colour=red", volume.objects["d/f"][1]
            body = client.get("/files", query=query).body
            assert (archive(body)["f"] if "format" in query else body) == b"colour=red"


def test_a_second_upload_overtakes_a_stalled_new_file(client, volume):
    with begin_upload(client, FILE, MIB) as slow:
        slow.send(noise(MIB)[:-1])
        wait_until(lambda: client.run(f"test -s {FILE}").exit_code == 0)
        upload(client, FILE, b"quick")
        slow.send(noise(MIB)[-1:])
        assert slow.read_response().status == 200
    assert volume.stored("d/f") == noise(MIB)
