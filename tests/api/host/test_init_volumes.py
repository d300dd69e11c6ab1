"""The order, ledger and retries of volumes, with a mount(8) that mounts a tmpfs in place of NFS."""

import json

import pytest

from api.upgrade.helpers import upgrade
from support.hanging_mount import HangingMount
from support.waiting import wait_until

# The volume's name says how it behaves.
MOUNT = """#!/bin/sh
echo "$*" >>/tmp/mounts
case $6 in
*/idle) exit 0 ;;
*/late) [ "$(grep -c 7f3a/late /tmp/mounts)" -gt 1 ] || exit 32 ;;
*/slow) cat /tmp/gate ;;
esac
exec /usr/bin/mount -t tmpfs "$6" "$7"
"""


@pytest.fixture(autouse=True)
def stand_in(sandbox):
    sandbox.write("/usr/local/sbin/mount", MOUNT, mode=0o755)
    sandbox.write("/tmp/mounts", "")


def body(volumes, lifecycle):
    mounts = [
        {"nfs_target": f"127.0.0.1:/7f3a/{name}", "path": path} for name, path in volumes.items()
    ]
    return {"volumeMounts": mounts, "lifecycleID": lifecycle}


def mount(client, lifecycle="one", **volumes):
    return client.post("/init", json=body(volumes, lifecycle))


def attempts(sandbox):
    return [line.split()[-1] for line in sandbox.read("/tmp/mounts").decode().splitlines()]


def mounted(sandbox):
    lines = sandbox.read("/proc/1/mounts").decode().splitlines()
    return [line.split()[1] for line in lines if line.startswith("127.0.0.1:")]


def test_the_command_line(client, sandbox):
    assert mount(client, a="/mnt/new dir/a").status == 204
    assert sandbox.read("/tmp/mounts").decode() == (
        "-v -t nfs -o fg,hard,sync,rsize=1048576,wsize=1048576,mountproto=tcp,mountport=2049,"
        "proto=tcp,port=2049,nfsvers=3,noacl,noac,lookupcache=none,retry=0 "
        "127.0.0.1:/7f3a/a /mnt/new dir/a\n"
    )


def test_outer_volumes_come_first_through_links_too(client, sandbox):
    sandbox.sh("mkdir -p /mnt/a/b/c; ln -s /mnt/a/b/c /link")
    assert mount(client, linked="/link/d", deep="/mnt/a/b/c", other="/mnt/z/y/x").status == 204
    assert attempts(sandbox) == ["/mnt/a/b/c", "/mnt/z/y/x", "/link/d"]


def test_a_volume_is_mounted_once_in_each_life(client, sandbox):
    for lifecycle, volumes in [
        ("one", {"inner": "/mnt/a/b", "outer": "/mnt/a", "kept": "/mnt/k"}),
        ("one", {"outer": "/mnt/a"}),
        ("two", {"inner": "/mnt/a/b", "outer": "/mnt/a"}),
    ]:
        assert mount(client, lifecycle, **volumes).status == 204
    assert attempts(sandbox) == ["/mnt/a", "/mnt/k", "/mnt/a/b", "/mnt/a", "/mnt/a/b"]
    assert sorted(mounted(sandbox)) == ["/mnt/a", "/mnt/a/b", "/mnt/k"]


def test_a_failed_mount_is_tried_again(client, sandbox):
    assert mount(client, late="/mnt/a").status == 204
    assert attempts(sandbox) == ["/mnt/a", "/mnt/a"]


@pytest.mark.parametrize(("lifecycle", "tries"), [("one", 1), ("", 2)])
def test_a_failure_is_remembered_for_its_lifecycle(client, sandbox, lifecycle, tries):
    for _ in range(2):
        response = mount(client, lifecycle, idle="/mnt/a", never="/mnt/b/c")
        assert (response.status, response.headers["X-Envd-Failed-Volume"]) == (400, "/mnt/a")
        assert "nothing new is mounted" in response.text
    assert attempts(sandbox) == ["/mnt/a"] * tries
    assert mount(client, "two", a="/mnt/a").status == 204


def test_a_hidden_volume_is_a_failure(client, sandbox):
    sandbox.sh("mkdir /mnt/a; ln -s a /mnt/b")
    response = mount(client, a="/mnt/a", b="/mnt/b")
    assert (response.status, response.headers["X-Envd-Failed-Volume"]) == (400, "/mnt/a")
    assert "hides it" in response.text


def test_a_malformed_volume_touches_nothing(client, sandbox):
    for target, path in [("h:/v", "relative"), ("h:/v", "/mnt/.."), ("-h:", "/mnt"), ("", "/mnt")]:
        response = client.post(
            "/init", json={"volumeMounts": [{"nfs_target": target, "path": path}]}
        )
        assert (response.status, "must be" in response.text) == (400, True)
    assert attempts(sandbox) == []


def test_mounting_outlives_its_caller(client, sandbox):
    sandbox.sh("mkfifo /tmp/gate")
    with client.connection() as connection:
        connection.send_request("POST", "/init", {}, json.dumps(body({"slow": "/mnt/a"}, "one")))
        wait_until(lambda: attempts(sandbox))
    assert client.get("/metrics").status == 200
    sandbox.write("/tmp/gate", "")
    assert mount(client, slow="/mnt/a").status == 204
    assert attempts(sandbox) == mounted(sandbox) == ["/mnt/a"]


def test_the_ledger_comes_through_an_upgrade(client, sandbox):
    assert mount(client, a="/mnt/a").status == 204
    upgrade(client)
    assert mount(client, a="/mnt/a", b="/mnt/b").status == 204
    assert attempts(sandbox) == ["/mnt/a", "/mnt/b"]


@pytest.mark.heavy
def test_a_path_through_a_dead_mount_fails_in_time(client, sandbox):
    with HangingMount(sandbox, "/mnt/dead"):
        response = mount(client, a="/mnt/dead/lookup/a")
        assert (response.status, "timed out" in response.text) == (400, True)
        assert mount(client, "two", a="/mnt/a").status == 204
