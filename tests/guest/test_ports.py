"""Loopback ports on a guest's kernel: steering, the switch, and the bridges of E2B's daemon."""

import socket

import pytest

from guest.cgroups import populate, system
from guest.restarts import restart_daemon
from support.waiting import wait_until

pytestmark = pytest.mark.heavy

BRIDGED_CONNECTION = """
    exec </dev/null >/dev/null 2>&1
    setsid sh -c 'echo $$ >socats/cgroup.procs; exec nc -lp 4000 -e sh -c "echo begun; sleep 600"' &
    until netstat -ltn | grep -q :4000; do :; done
    touch /tmp/received
    setsid nc 127.0.0.1 4000 -e sh -c 'dd bs=1 >/tmp/received 2>&1' &
"""


def greeting():
    """QEMU accepts every connection, and closes it if the guest refuses."""
    with socket.create_connection(("127.0.0.1", 3000), 20) as connection:
        try:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return connection.makefile("rb").read()[-6:]
        except ConnectionError:
            return b""


def assert_closed(guest):
    assert greeting() == b""
    (port,) = guest.client.call("ports.Ports/List")["ports"]
    assert (port["port"], port.get("forwarded")) == (3000, None)
    assert greeting() == b""


def test_off_is_part_of_a_snapshot(guest):
    guest.forward(3000)
    guest.sh("echo hello >/tmp/index.html")
    guest.client.start("httpd -f -p 127.0.0.1:3000 -h /tmp", tag="_system").close()
    wait_until(lambda: greeting() == b"hello\n")

    guest.client.init(exposeLocalhostPorts=False)
    assert guest.client.post("/freeze?maxWaitMs=1500").status == 200
    guest.restore(guest.snapshot())
    assert_closed(guest)
    guest.client.init()
    assert_closed(guest)
    guest.client.init(exposeLocalhostPorts=True)
    wait_until(lambda: greeting() == b"hello\n")


def test_a_server_moves_to_all_addresses_at_once(guest):
    guest.forward(3000)
    guest.sh("mkdir /tmp/a /tmp/b; echo first >/tmp/a/index.html; echo moved >/tmp/b/index.html")
    server = guest.client.start("exec httpd -f -p 127.0.0.1:3000 -h /tmp/a")
    wait_until(lambda: greeting() == b"first\n")
    # The daemon is stopped meanwhile, so no scan can help. httpd returns once it has bound.
    guest.sh(f"""
        trap "kill -CONT $PPID" EXIT; kill -STOP $PPID; kill {server.pid}
        while netstat -ltn | grep -q 127.0.0.1:3000; do :; done
        httpd -p 0.0.0.0:3000 -h /tmp/b""")
    assert greeting() == b"moved\n"


def test_bridges_that_another_daemon_left_are_killed(guest):
    populate(guest, "socats", "other")
    system(guest, BRIDGED_CONNECTION)
    wait_until(lambda: guest.sh("cat /tmp/received") == "begun\n")
    restart_daemon(guest)
    wait_until(lambda: "reset by peer" in guest.sh("cat /tmp/received"))
    wait_until(lambda: system(guest, "cat socats/cgroup.procs") == "")
    assert system(guest, "cat other/cgroup.procs")
