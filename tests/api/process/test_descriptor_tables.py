"""The daemon has two descriptor tables. Port look-ups see only one, and leak checks see both."""

import contextlib
import errno
import re

import pytest

from api.ports.helpers import wait_for_forward
from api.process.helpers import TERMINAL, count_descriptors, send
from api.upgrade.helpers import init_after_upgrade, upgrade
from faults.supervisor import Supervisor
from support.waiting import wait_until

SERVER = ["python3", "-m", "http.server", "-b", "127.0.0.1", "3000"]
LOOK_UPS = {
    "lsof -ti:3000": r"\d+",
    "fuser 3000/tcp": r"\d+",
    "ss -Htanp '( sport = 3000 or dport = 3000 )'": r"pid=(\d+)",
    "netstat -tanp | grep :3000": r" (\d+)/",
}


def assert_only_the_server_is_found(client, peer, killer, connections):
    server = client.start(SERVER)
    wait_for_forward(3000)
    with contextlib.ExitStack() as stack:
        for _ in range(connections):
            stack.enter_context(peer.connect(3000))
        relayed = "ss -Htn state established dst 127.0.0.1:3000"
        wait_until(lambda: client.run(relayed).stdout.count(b"\n") == connections)
        for command, pattern in LOOK_UPS.items():
            found = re.findall(pattern, client.run(command).stdout.decode())
            assert set(found) == {str(server.pid)}, command
        assert client.run(killer).exit_code == 0
        assert server.wait().end["status"] == "signal: killed"


@pytest.mark.parametrize(
    ("killer", "connections"), [("kill -9 $(lsof -ti:3000)", 0), ("fuser -k 3000/tcp", 2)]
)
def test_killing_a_ports_owner_spares_the_daemon(peer, client, killer, connections):
    assert_only_the_server_is_found(client, peer, killer, connections)


def test_the_daemon_stays_unnamed_after_an_upgrade(peer, client):
    client.init()
    upgrade(client)
    init_after_upgrade(client)
    assert_only_the_server_is_found(client, peer, "kill -9 $(lsof -ti:3000)", 1)


@pytest.mark.release_only
@pytest.mark.parametrize("refused", ["unshare", "close_range"])
def test_the_daemon_stays_unnamed_where_a_call_is_refused(peer, sandbox, start_daemon, refused):
    supervisor = Supervisor(sandbox, start_daemon, [refused])
    supervisor.verdict = lambda call: errno.EPERM
    supervisor.attach()
    assert_only_the_server_is_found(supervisor.daemon.client, peer, "fuser -k 3000/tcp", 1)


def test_the_daemon_is_still_found_by_its_name(client, daemon):
    # By the start event its launcher has gone, which has the daemon's executable.
    process = client.start("read; pidof envd; pgrep -x envd; echo $PPID")
    send(client, process, b"\n")
    found = process.wait().stdout.split()
    assert found == [b"%d" % daemon.inner_pid] * 3


@pytest.mark.release_only
@pytest.mark.parametrize("leaked", ["ptmx", "pts/0"], ids=["loop", "spawner"])
def test_a_leak_on_either_thread_fails_the_leak_check(sandbox, start_daemon, leaked):
    supervisor = Supervisor(sandbox, start_daemon, ["close"])
    supervisor.attach()
    daemon = supervisor.daemon

    def refuse_to_close(call):
        is_on_spawner = call.thread == daemon.pid
        is_chosen = leaked in call.file() and is_on_spawner == (leaked == "pts/0")
        return errno.EIO if is_chosen else 0

    def connections_are_closed():
        return "127.0.0.1" not in sandbox.sh("ss -Htn exclude time-wait sport = 49983")

    daemon.client.run(["true"])
    wait_until(connections_are_closed)
    before = len(daemon.descriptors())
    supervisor.verdict = refuse_to_close
    daemon.client.run(["true"], pty=TERMINAL)
    wait_until(connections_are_closed)
    with pytest.raises(AssertionError, match="no leak"):
        wait_until(lambda: len(daemon.descriptors()) <= before, "no leak", timeout=0.3)
    assert count_descriptors(daemon, leaked) > 0
