"""Paused sandboxes and snapshots, across restarts, kills, a full disk and damage."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from local.server import BUSYBOX, Server
from support import linux
from support.waiting import wait_until

pytestmark = pytest.mark.heavy

# As the first release wrote it. Every later one must read it.
FORMAT_1 = """{"format": 1, "id": "iold", "template": "app", "token": "t", "cpus": 1,
    "memory_mib": 256, "disk_mib": 300, "accelerator": "tcg", "started_at": 1.5, "ends_at": 2.5,
    "daemon_version": "0.12.0", "metadata": {"a": "b"}, "variables": {}, "allows_network": true,
    "pauses_on_timeout": false, "name": "", "source": ""}"""


def call(server, sandbox_id, action, **fields):
    return server.api("POST", f"/sandboxes/{sandbox_id}/{action}", fields)


def connect(server, sandbox_id):
    response = call(server, sandbox_id, "connect")
    assert response.status == 200, response
    return server.client(response.json()["envdAccessToken"])


def states(server):
    listed = server.api("GET", "/v2/sandboxes").json()
    return {
        each["sandboxID"]: each["state"] for each in listed if each["sandboxID"] != server.first_id
    }


def test_they_outlive_the_command_and_its_disk(network, scratch):
    disk = scratch / "app.ext4"
    subprocess.run(["cp", BUSYBOX, disk], check=True)
    with Server(scratch, disk, "--keep-first") as server:
        sandbox_id, client = server.create(envVars={"WORD": "kept"})
        pid = client.start("sleep 1000").pid
        client.run("echo 1 >/var/tmp/file; sync")
        assert call(server, sandbox_id, "snapshots", name="named").status == 201
        assert call(server, sandbox_id, "pause").status == 204
        connect(server, sandbox_id).run("echo 2 >/var/tmp/file")

        # Killed in the middle of the next pause.
        def memories():
            return {*server.state.glob("work/*/*/memory")}

        templates = memories()
        with ThreadPoolExecutor() as pool:
            pool.submit(call, server, sandbox_id, "pause")
            wait_until(lambda: memories() - templates, "the save to begin")
            server.process.kill()
        server.process.wait()
        wait_until(lambda: not server.machines(), "every QEMU to end")

    os.truncate(disk, 0)
    check = f"kill -0 {pid} && echo 3 >/proc/sys/vm/drop_caches && echo $WORD $(cat /var/tmp/file)"
    with Server(scratch, BUSYBOX, "--keep-first", "--max-memory=800") as server:
        assert len([*server.state.glob("work/*")]) == 1
        assert states(server) == {sandbox_id: "paused"}
        client = connect(server, sandbox_id)
        assert client.run(check).stdout in (b"kept 1\n", b"kept 2\n")
        assert server.create(templateID="named")[1].run(check).stdout == b"kept 1\n"

        refusal = server.api("POST", "/sandboxes", {})
        assert (refusal.status, "1024 MiB, of 800 allowed" in refusal.text) == (429, True)
        client.run("echo 3 >/var/tmp/file")

        # A second command shares the directory, and leaves the first's work alone.
        (scratch / "second").mkdir()
        (scratch / "second/envd").symlink_to(server.state)
        with Server(scratch / "second", BUSYBOX) as second:
            assert "in use by another" in call(second, sandbox_id, "connect").text
            assert "in use by another" in second.api("DELETE", f"/sandboxes/{sandbox_id}").text
            server.process.terminate()  # It pauses the sandbox again, and drops the fork.
            assert server.process.wait(120) == 0
            assert states(second) == {sandbox_id: "paused"}
            assert connect(second, sandbox_id).run(check).stdout == b"kept 3\n"
            assert second.api("DELETE", f"/sandboxes/{sandbox_id}").status == 204
            assert second.api("DELETE", "/templates/named").status == 204
    assert [*server.state.glob("s*/*"), *server.state.glob("work/*")] == []


def test_a_full_disk_loses_nothing(network, scratch):
    def scenario():
        linux.unshare(linux.CLONE_NEWNS)
        mount = (
            f"mount --make-rprivate / && mkdir {state} && mount -t tmpfs -o size=500M none {state}"
        )
        subprocess.run(["sh", "-c", mount], check=True)
        with Server(scratch, BUSYBOX) as server:
            sandbox_id, client = server.create()
            assert call(server, sandbox_id, "pause").status == 204
            earlier = {file: file.stat().st_size for file in state.glob("sandboxes/*/*/*")}
            connect(server, sandbox_id).run("echo new >/run/file")
            with open(state / "filler", "wb") as filler:
                os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(state).free - (20 << 20))

            for action in "pause", "snapshots":
                response = call(server, sandbox_id, action)
                assert (response.status, "No space left" in response.text) == (500, True), response
                assert client.run("cat /run/file").stdout == b"new\n"
            assert {file: file.stat().st_size for file in state.glob("s*/*/*/*")} == earlier
            assert shutil.disk_usage(state).free > 15 << 20

            (state / "filler").unlink()
            assert call(server, sandbox_id, "pause").status == 204
            assert connect(server, sandbox_id).run("cat /run/file").stdout == b"new\n"
            server.api("DELETE", f"/sandboxes/{sandbox_id}")

    state = scratch / "envd"
    linux.in_own_thread(scenario)


def test_one_that_cannot_be_loaded_is_refused_with_the_cause_and_kept(server):
    sandbox_id, _ = server.create()
    assert call(server, sandbox_id, "pause").status == 204
    (directory,) = (server.state / "sandboxes" / sandbox_id).iterdir()
    record = (directory / "record.json").read_text()

    def refusal():
        response = call(server, sandbox_id, "connect")
        assert (response.status, f"kept in {directory}" in response.text) == (500, True), response
        assert len(server.machines()) == 1
        return response.text

    for change, cause in [
        ({"format": 2}, "it has format 2, and this release reads 1"),
        ({"memory_mib": 300}, "Size mismatch"),
    ]:
        (directory / "record.json").write_text(json.dumps(json.loads(record) | change))
        assert cause in refusal()
    (directory / "record.json").write_text(record)
    with open(directory / "memory", "r+b") as memory:
        os.pwrite(memory.fileno(), b"\x09", 7)  # The stream's version.
        assert "Unsupported migration stream version" in refusal()
        os.pwrite(memory.fileno(), b"\x03", 7)

    assert connect(server, sandbox_id).get("/health").status == 204


def test_the_first_format_is_read(server):
    directory = server.state / "sandboxes/iold/1"
    directory.mkdir(parents=True)
    (directory / "record.json").write_text(FORMAT_1)
    info = server.api("GET", "/sandboxes/iold").json()
    assert (info["state"], info["templateID"], info["metadata"]) == ("paused", "app", {"a": "b"})
