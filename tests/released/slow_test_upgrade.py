"""Upgrades from each release to this build, and back. make test-released runs these.

A program written against a release must keep working, and what it stored must open whole. So
the same calls are made of each image in turn, on state that the other left.
"""

import json
from pathlib import Path

import pytest

from api.host.test_init_ca import (  # noqa: F401 (fixtures)
    STATE,
    certificates,
    image_bundle,
    wait_until_tidy,
)
from api.ports.test_switch import never_reachable, server  # noqa: F401 (a fixture)
from api.process.helpers import (
    TERMINAL,
    close_stdin,
    is_alive,
    kill,
    numbers,
    send,
    wait_for_end,
)
from api.process.output_files import give_disk, log_command, output_files
from api.process.test_resume import follow_from
from api.upgrade.helpers import init_after_upgrade, post_upgrade, upgrade
from released.releases import FIRST, LAST
from support import paths
from support.waiting import wait_until

CARRIED = {"failed": False, "procs": 3, "watchers": 1}
CARRIED |= {"procs_failed": 0, "retained_failed": 0, "watchers_failed": 0}


@pytest.mark.parametrize("release", [FIRST, LAST], ids=["first", "last"])
def test_everything_comes_through_to_this_build_and_back(
    start_daemon,
    sandbox,
    build,
    release,
    certificates,  # noqa: F811
):
    daemon = start_daemon(binary=release)
    client = daemon.client
    images = {"released": release.read_bytes(), "new": paths.BINARIES[build].read_bytes()}
    *authorities, image_authority = certificates
    client.init(
        accessToken="secret",
        defaultUser="user",
        defaultWorkdir="/home/user",
        envVars={"GREETING": "héllo"},
        caBundle=authorities[0],
    )
    wait_until_tidy(sandbox, authorities[:1], [image_authority])
    assert client.upload("watched/file", b"x", {"X-Metadata-Owner": "é".encode()}).status == 200
    entry = client.call("Stat", {"path": "watched/file"})
    watcher = client.call("CreateWatcher", {"path": "watched", "recursive": True})
    shell = client.start(["/bin/sh"], pty=TERMINAL)
    job = client.start("seq 100000; echo oops >&2; cat; exit 3", tag="job", envs={"A": "b"})
    job.read_until(b"100000\n").read_until(b"oops\n", "stderr")
    ended = client.start("read; echo last words; exit 7", tag="ended")
    send(client, ended, b"\n")
    wait_for_end(client, ended)
    listed, variables = client.call("List"), client.get("/envs").json()

    for turn, name in enumerate(["new", "released", "new"], 1):
        client.call("MakeDir", {"path": f"watched/{turn}"})
        family = client.start("sleep 600 & echo $!; wait").read_until(b"\n")
        upgrade(client, images[name])
        assert init_after_upgrade(client).items() >= (CARRIED | {"retained": turn}).items()
        is_running = Path(f"/proc/{daemon.pid}/exe").read_bytes() == images[name]
        assert is_running

        attached = client.attach(pid=family.pid)
        kill(client, family)
        assert attached.wait().end["status"] == "signal: killed"
        # The first signals a group only if the command leads it, as those of this build do not.
        if name == "new" or release == LAST:
            child = int(family.stdout)
            wait_until(lambda child=child: not is_alive(sandbox, child), "its child to die")

        assert (client.call("List"), client.get("/envs").json()) == (listed, variables)
        assert client.call("Stat", {"path": "watched/file"}) == entry
        events = client.call("GetWatcherEvents", watcher)["events"]
        assert events[0] == {"name": str(turn), "type": "EVENT_TYPE_CREATE"}
        again = follow_from(client, job.pid, 0).read_until(b"100000\n")
        assert (again.read_until(b"\n", "stderr").stdout, again.stderr) == (
            numbers(100000),
            b"oops\n",
        )
        again = follow_from(client, ended.pid, 0).wait()
        assert (again.stdout, again.exit_code) == (b"last words\n", 7)
        terminal = client.attach(pid=shell.pid)
        send(client, shell, b"echo $GREETING $(id -un) $PWD $((%d * 11))\n" % turn, "pty")
        terminal.read_until(f"héllo user /home/user {turn * 11}".encode(), "pty")

        # It can take away the last image's certificate only if it has read that image's state.
        assert json.loads(sandbox.read(STATE))["desiredPEM"] == authorities[(turn - 1) % 3]
        client.init(accessToken="secret", caBundle=authorities[turn % 3])
        wait_until_tidy(sandbox, [authorities[turn % 3]], [image_authority])

    job = client.attach(tag="job")
    send(client, job, b"still reading")
    close_stdin(client, job)
    assert (job.wait().stdout, job.exit_code) == (b"still reading", 3)
    assert client.run("echo $GREETING $USER").stdout == "héllo user\n".encode()


def test_no_way_back_to_the_first_while_forwarding_is_off(client, peer, server):  # noqa: F811
    client.init(exposeLocalhostPorts=False)
    cat = client.start(["cat"])
    with never_reachable(peer):
        response = post_upgrade(client, FIRST.read_bytes())
    assert (response.status, "forwarding that is turned off" in response.text) == (500, True)
    send(client, cat, b"still here")
    cat.read_until(b"still here")

    client.init(exposeLocalhostPorts=True)
    upgrade(client, FIRST.read_bytes())
    assert init_after_upgrade(client)["procs"] == 1


def test_the_first_inherits_no_file_of_a_stalled_client(client, daemon, sandbox):
    give_disk(sandbox)
    client.init()
    process = client.start(f"{log_command(8 << 20)}; read")
    wait_until(sandbox.path("/tmp/done").exists)
    assert output_files(daemon)
    upgrade(client, FIRST.read_bytes())
    assert (init_after_upgrade(client)["procs"], output_files(daemon)) == (1, [])
    client.attach(pid=process.pid).read_until(b" 131072\n")


def test_a_stalled_clients_file_and_private_ports_come_through(
    start_daemon,
    sandbox,
    build,
    peer,
    server,  # noqa: F811
):
    give_disk(sandbox)
    daemon = start_daemon(binary=LAST)
    client, command = daemon.client, log_command(8 << 20)
    expected = sandbox.sh(f"{command}; rm /tmp/done").encode()
    client.init(exposeLocalhostPorts=False)
    process = client.start(f"{command}; read", positions=True)
    wait_until(sandbox.path("/tmp/done").exists)
    with never_reachable(peer):
        for image in paths.BINARIES[build], LAST, paths.BINARIES[build]:
            upgrade(client, image.read_bytes())
            assert init_after_upgrade(client)["procs"] == len(output_files(daemon)) == 1
    is_whole = follow_from(client, process.pid, 0).read_until(expected[-99:]).stdout == expected
    assert is_whole


def test_what_the_last_left_is_read_at_a_restart(start_daemon, peer, server):  # noqa: F811
    released = start_daemon(binary=LAST)
    released.client.init(accessToken="secret", envVars={"A": "b"}, exposeLocalhostPorts=False)
    released.process.kill()
    released.wait()
    with never_reachable(peer):
        client = start_daemon().client
        assert client.get("/envs").status == 401
        assert client.using(token="secret").run("echo $A").stdout == b"b\n"
