"""Upgrades from this daemon to itself, and those that must leave it as it was."""

import concurrent.futures
import contextlib
import socket
import struct

import pytest

from api.files.helpers import begin_upload
from api.process.helpers import wait_until_held_up
from api.upgrade.helpers import (
    HANDOVER,
    NEXT,
    NOTHING_CARRIED,
    init_after_upgrade,
    post_upgrade,
    upgrade,
)
from support import paths
from support.connect import RpcError
from support.hanging_mount import HangingMount
from support.waiting import wait_until

TERMINAL = {"size": {"cols": 80, "rows": 24}}


@pytest.fixture
def binary(build):
    return paths.BINARIES[build].read_bytes()


@pytest.fixture
def client(daemon):
    daemon.client.init(accessToken="secret")
    return daemon.client


def send(client, process, **data):
    client.call("SendInput", {"process": {"pid": process.pid}, "input": data})


def assert_still_serves(client, cat):
    send(client, cat, stdin=b"still here")
    cat.read_until(b"still here")
    assert client.run("echo new").stdout == b"new\n"
    response = client.post("/init", json={"accessToken": client.token})
    assert "X-Envd-Handover" not in response.headers


def test_processes_and_terminals_come_through_two_upgrades(client, daemon, sandbox, binary):
    cat = client.start("cat; echo bye >&2; exit 3", tag="cat", envs={"A": "b"}, cwd="/tmp")
    shell = client.start(["/bin/sh"], pty=TERMINAL)
    listed = client.call("List")

    for _ in range(2):
        upgrade(client, binary)
        assert init_after_upgrade(client) == NOTHING_CARRIED | {"procs": 2}
        assert sandbox.sh(f"ps -o args= {daemon.inner_pid}").split() == [NEXT]
        assert client.call("List") == listed
    assert sandbox.read(NEXT) == binary
    assert not sandbox.path(HANDOVER).exists()

    cat, shell = client.attach(tag="cat"), client.attach(pid=shell.pid)
    send(client, cat, stdin=b"hello")
    client.call("CloseStdin", {"process": {"tag": "cat"}})
    assert (cat.wait().stdout, cat.stderr) == (b"hello", b"bye\n")
    assert cat.end["status"] == "exit status 3"
    client.call("Update", {"process": {"pid": shell.pid}, "pty": {"size": {"cols": 9, "rows": 7}}})
    send(client, shell, pty=b"stty size; exit\n")
    assert b"7 9" in shell.wait().pty


@pytest.mark.release_only
def test_a_hundred_upgrades_leave_the_daemon_as_one_does(client, daemon, sandbox):
    def upgraded():
        upgrade(client)
        assert init_after_upgrade(client) == NOTHING_CARRIED | {"procs": 1}
        pipes = [each for each in daemon.descriptors().values() if each.startswith("pipe")]
        # The arguments are blanked, but keep their length.
        return len(sandbox.read(f"/proc/{daemon.inner_pid}/cmdline")), len(pipes)

    client.start(["cat"]).close()
    first, *_, last = (upgraded() for _ in range(100))
    assert last == first


def test_no_output_is_lost_while_a_process_writes_through_an_upgrade(client, sandbox):
    sandbox.sh("mkfifo /tmp/go")
    client.start("cat /tmp/go; seq 100000", tag="seq").close()
    client.run("true")  # By now the daemon has seen the first client leave.
    sandbox.sh("echo 0 > /tmp/go")
    upgrade(client)
    init_after_upgrade(client)
    assert client.attach(tag="seq").wait().stdout.split() == [b"%d" % i for i in range(100001)]


def test_an_ending_and_its_unsent_output_come_through(client, sandbox):
    sandbox.sh("mkfifo /tmp/go")
    client.start("cat /tmp/go; exit 7", tag="gone").close()
    client.call("List")
    sandbox.sh("echo last words > /tmp/go")
    wait_until(lambda: not client.call("List"), "the process to end")

    upgrade(client)
    assert init_after_upgrade(client) == NOTHING_CARRIED | {"retained": 1}
    ended = client.attach(tag="gone").wait()
    assert (ended.stdout, ended.exit_code) == (b"last words\n", 7)


def test_a_deadline_comes_through(client):
    client.start("sleep 600", headers={"Connect-Timeout-Ms": "2000"}).close()
    upgrade(client)
    assert init_after_upgrade(client)["procs"] == 1
    wait_until(lambda: not client.call("List"), "the deadline to end the process")


def test_a_polling_watcher_keeps_its_id_and_its_events(client, sandbox):
    sandbox.sh("mkdir /tmp/watched")
    watcher = client.call("CreateWatcher", {"path": "/tmp/watched", "recursive": True})
    sandbox.sh("mkdir /tmp/watched/before")
    upgrade(client)
    assert init_after_upgrade(client) == NOTHING_CARRIED | {"watchers": 1}
    events = client.call("GetWatcherEvents", watcher)["events"]
    sandbox.sh("mkdir /tmp/watched/before/after")
    events += client.call("GetWatcherEvents", watcher)["events"]
    assert [event["name"] for event in events] == ["before", "before/after"]


def test_a_port_is_forwarded_again(peer, client):
    def is_forwarded(port):
        with contextlib.suppress(ConnectionError), peer.connect(port):
            return True
        return False

    with socket.create_server(("127.0.0.1", 3000)):
        wait_until(lambda: is_forwarded(3000))
        upgrade(client)
        wait_until(lambda: is_forwarded(3000))


def test_the_defaults_and_variables_come_through(client):
    client.init(accessToken="secret", defaultUser="user", defaultWorkdir="/tmp", envVars={"A": "b"})
    upgrade(client)
    assert init_after_upgrade(client)["env_vars"] == 1
    assert client.run("echo $USER $PWD $A $E2B_SANDBOX").stdout == b"user /tmp b false\n"


def test_more_descriptors_than_the_soft_limit_come_through(start_daemon):
    client = start_daemon(rlimits={"nofile": (256, 4096)}).client
    client.init()
    for number in range(30):
        client.start(["cat"], tag=str(number)).close()
    upgrade(client)
    assert init_after_upgrade(client) == NOTHING_CARRIED | {"procs": 30}
    last = client.attach(tag="29")
    send(client, last, stdin=b"hello")
    last.read_until(b"hello")
    assert client.run("ulimit -Sn; ls /proc/self/fd").stdout.split() == b"256 0 1 2 3".split()


def test_nobody_is_served_between_an_upgrade_and_init(client):
    upgrade(client)
    for caller in (client, client.using(token=None)):
        assert caller.get("/envs").status == 401
        assert caller.download("/etc/passwd").status == 401
        assert caller.post("/upgrade").status == 401
        with pytest.raises(RpcError) as refusal:
            caller.call("List")
        assert refusal.value.status == 401
    init_after_upgrade(client)
    assert client.get("/envs").status == 200


def test_the_running_binary_can_be_executed_again_after_its_name_has_gone(client, binary):
    upgrade(client, binary)
    init_after_upgrade(client)
    assert post_upgrade(client, b"rubbish").status == 500
    upgrade(client)
    assert init_after_upgrade(client) == NOTHING_CARRIED


def test_arguments_after_the_flags_do_not_hide_the_handover(start_daemon):
    client = start_daemon("--", "ignored").client
    client.init()
    upgrade(client)
    assert init_after_upgrade(client) == NOTHING_CARRIED


def test_an_upgrade_needs_init_first(daemon):
    assert post_upgrade(daemon.client, b"").status == 409


def test_only_one_path_may_be_written(client, sandbox):
    response = client.post("/upgrade", b"x", headers={"X-Envd-Upgrade-Bin": "/tmp/other"})
    assert (response.status, NEXT in response.text) == (400, True)
    assert not sandbox.path("/tmp/other").exists()


BAD_BINARIES = {
    "not a program": lambda good: b"touch /tmp/taken-for-a-script\n",
    "truncated": lambda good: good[:20000],
    "for another architecture": lambda good: good[:18] + struct.pack("<H", 22) + good[20:],
    "silent": lambda good: b"#!/bin/sh\n",
    "without our flags": lambda good: b'#!/bin/sh\n[ "$*" = -version ] && echo 0.11.0\n',
}


def test_a_bad_binary_leaves_the_daemon_serving(client, sandbox, binary):
    cat = client.start(["cat"])
    for kind, spoil in BAD_BINARIES.items():
        response = post_upgrade(client, spoil(binary))
        assert (response.status, "the new binary" in response.text) == (500, True), kind
        assert not sandbox.path(NEXT).exists()
    assert not sandbox.path("/tmp/taken-for-a-script").exists()
    assert_still_serves(client, cat)


def claiming(version):
    """This daemon, under another's version."""
    script = f'#!/bin/bash\n[[ $* = *-version* ]] && exec echo {version}\nexec envd "$@"\n'
    return script.encode()


@pytest.mark.parametrize(
    ("fields", "cause", "refused", "accepted"),
    [
        ({"defaultUser": "user"}, "default user", ["0.6.13", "v0.9.99", "0.10.2-rc"], "0.10.2"),
        ({"defaultWorkdir": "/tmp"}, "directory", ["0.10.1"], "0.10.202611131208-b1bd7be92bd"),
        ({"exposeLocalhostPorts": False}, "forwarding", ["0.10.2+c.1", "0.12.0-c.1"], "1.0.0"),
        ({"defaultUser": "root", "envVars": {"A": "b"}}, "", [], "0.6.13"),
    ],
)
def test_no_upgrade_goes_to_a_version_that_cannot_read_the_handover(
    client, fields, cause, refused, accepted
):
    client.init(accessToken=client.token, **fields)
    cat = client.start(["cat"])
    for version in refused:
        response = post_upgrade(client, claiming(version))
        assert response.status == 500
        assert f"version {version} would lose every process" in response.text
        assert cause in response.text
    assert_still_serves(client, cat)
    upgrade(client, claiming(accepted))
    assert init_after_upgrade(client)["procs"] == 1


def test_a_failed_exec_leaves_the_daemon_serving(client, sandbox):
    cat = client.start(["cat"])
    response = post_upgrade(client, b'#!/bin/sh\nrm "$0"; echo 0.11.0\n')
    assert (response.status, "no such file" in response.text) == (500, True), response
    assert not sandbox.path(HANDOVER).exists()
    assert_still_serves(client, cat)


def test_a_handover_that_cannot_be_written_leaves_the_daemon_serving(client, sandbox):
    cat = client.start(["cat"])
    sandbox.sh(f"mkdir -p {HANDOVER}")
    response = post_upgrade(client, b"")
    assert (response.status, HANDOVER in response.text) == (500, True), response
    assert_still_serves(client, cat)


def test_one_upload_at_a_time_and_one_cut_short_leaves_nothing(client, sandbox):
    with client.connection() as first:
        first.send_head("POST", "/upgrade", {"Content-Length": 99, "X-Access-Token": client.token})
        first.send("a beginning")
        wait_until(sandbox.path(NEXT).exists)
        assert post_upgrade(client, b"").status == 409
    wait_until(lambda: post_upgrade(client, b"rubbish").status == 500, "the upload to be dropped")
    assert not sandbox.path(NEXT).exists()


def test_an_upgrade_whose_caller_has_left_is_dropped(client, sandbox):
    cat = client.start(["cat"])
    sandbox.sh("mkfifo /tmp/go")
    slow = b"#!/bin/sh\ntouch /tmp/tried; cat /tmp/go\n"
    with client.connection() as impatient:
        impatient.send_request("POST", "/upgrade", {"X-Access-Token": client.token}, slow)
        wait_until(sandbox.path("/tmp/tried").exists)
        impatient.socket.shutdown(socket.SHUT_WR)
        sandbox.write("/tmp/go", "0.11.0")
        assert "the caller has left" in impatient.read_response().text
    assert_still_serves(client, cat)


def test_an_upgrade_is_refused_while_a_worker_is_stuck(client, sandbox):
    cat = client.start(["cat"])
    with concurrent.futures.ThreadPoolExecutor() as pool, HangingMount(sandbox, "/mnt/x") as mount:
        stat = pool.submit(client.call, "Stat", {"path": "/mnt/x/lookup"})
        mount.wait_for_stuck(1)
        response = post_upgrade(client, b"")
        assert (response.status, "still busy" in response.text) == (500, True), response
        assert_still_serves(client, cat)
        mount.release()
        assert stat.result()["entry"]["name"] == "lookup"
    upgrade(client)
    assert init_after_upgrade(client)["procs"] == 1


def test_the_new_image_starts_children_with_no_signal_blocked_or_ignored(client):
    upgrade(client)
    init_after_upgrade(client)
    masks = client.run(["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]).stdout.split()[1::2]
    assert masks == [b"0" * 16] * 2
    assert client.run("kill -PIPE $$").end["status"] == "signal: broken pipe"


def test_an_upload_that_an_upgrade_cuts_off_leaves_no_part(client, sandbox):
    headers = {"Content-Type": "application/octet-stream", "X-Access-Token": client.token}
    with begin_upload(client, "/tmp/new", 10**6, headers) as connection:
        connection.send(bytes(200_000))
        wait_until(sandbox.path("/tmp/new").exists)
        upgrade(client)
    assert not sandbox.path("/tmp/new").exists()


def test_output_that_is_waiting_for_a_slow_client_comes_through(client, sandbox):
    process = client.start("exec seq 2000000", positions=True)
    wait_until_held_up(sandbox, process.pid)
    upgrade(client)
    init_after_upgrade(client)
    resumed = client.stream("Connect", {"process": {"pid": process.pid}, "positions": True})
    *_, last, _ = (each["event"] for each in resumed)
    assert int(last["data"]["position"]) == len(sandbox.sh("seq 2000000"))
