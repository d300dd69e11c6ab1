"""Upgrades from the last release to this build, and back. make test-released runs these.

A program written against that release must keep working, and what it stored must open whole. So
the same calls are made of each image in turn, on state that the other left.
"""

import json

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
from support import paths
from support.waiting import wait_until

RELEASED = paths.REPOSITORY / "build/released/envd"
CARRIED = {"failed": False, "procs": 3, "watchers": 1}
CARRIED |= {"procs_failed": 0, "retained_failed": 0, "watchers_failed": 0}


@pytest.fixture
def images(build):
    return {"released": RELEASED.read_bytes(), "new": paths.BINARIES[build].read_bytes()}


def version(client):
    return client.post("/init", json={"accessToken": client.token}).headers["X-Envd-Version"]


def test_everything_comes_through_to_this_build_and_back(
    start_daemon,
    sandbox,
    images,
    certificates,  # noqa: F811
):
    client = start_daemon(binary=RELEASED).client
    *authorities, image_authority = certificates
    client.init(
        accessToken="secret",
        defaultUser="user",
        defaultWorkdir="/home/user",
        envVars={"GREETING": "héllo"},
        caBundle=authorities[0],
    )
    released = version(client)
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
        assert (version(client) == released) == (name == "released")

        attached = client.attach(pid=family.pid)
        kill(client, family)
        assert attached.wait().end["status"] == "signal: killed"
        # The release signals a group only if the command leads it, as those of this build do not.
        if name == "new":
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


def test_no_way_back_while_forwarding_is_off(client, peer, server, images):  # noqa: F811
    client.init(exposeLocalhostPorts=False)
    cat = client.start(["cat"])
    with never_reachable(peer):
        response = post_upgrade(client, images["released"])
    assert (response.status, "forwarding that is turned off" in response.text) == (500, True)
    send(client, cat, b"still here")
    cat.read_until(b"still here")

    client.init(exposeLocalhostPorts=True)
    upgrade(client, images["released"])
    assert init_after_upgrade(client)["procs"] == 1


def test_the_release_inherits_no_file_of_a_stalled_client(client, daemon, sandbox, images):
    give_disk(sandbox)
    client.init()
    process = client.start(f"{log_command(8 << 20)}; read")
    wait_until(sandbox.path("/tmp/done").exists)
    assert output_files(daemon)
    upgrade(client, images["released"])
    assert (init_after_upgrade(client)["procs"], output_files(daemon)) == (1, [])
    client.attach(pid=process.pid).read_until(b" 131072\n")
