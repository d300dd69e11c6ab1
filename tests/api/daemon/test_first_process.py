"""Accidents in a container whose first process is envd. Signals stay in its own pid namespace."""

import contextlib
import http.client
import os
import signal

import pytest

from api.upgrade.helpers import answers
from support.client import Client
from support.connect import RpcError
from support.waiting import wait_until

CONTAINER = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
SERVER = "python3 -m http.server -b 127.0.0.1 8000"

pytestmark = pytest.mark.release_only  # LeakSanitizer cannot inspect a first process.


def has_restarted(client):
    return answers(client) and client.get("/metrics").json()["envd_restarts"] > 0


@pytest.fixture
def start_container(start_daemon):
    started = []

    def start(*flags):
        started.append(start_daemon(*flags, wrapper=CONTAINER))
        return started[-1]

    yield start
    for daemon in started:
        os.kill(daemon.children()[0], signal.SIGTERM)
        assert daemon.wait() == 0


def test_killing_a_service_by_its_command_line_ends_nothing_else(start_container):
    client = start_container("-start", SERVER).client
    wait_until(lambda: answers(Client(port=8000), "/", 200), "the server")
    (before,) = client.call("List")["processes"]

    assert client.run(["pkill", "-c", "-f", "http.server"]).stdout == b"1\n"

    wait_until(lambda: client.call("List").get("processes", [before]) != [before], "a new server")
    assert not has_restarted(client)


def test_no_pidof_takes_process_1_for_the_daemon(start_container):
    """Those of busybox and procps also go by the executable's name."""
    names = "cat /proc/1/comm /proc/1/cmdline; readlink /proc/1/exe"
    output = start_container().client.run(names).stdout
    assert output.startswith(b"init\n")
    assert b"envd" not in output


@pytest.mark.parametrize(
    ("before", "accident"),
    [
        ("true", "killall5 -15"),
        ("true", "rm -rf /run/*; pkill -9 -x envd"),
        ("mount -o remount,ro /run", "pkill -9 -x envd"),
    ],
)
def test_the_next_daemon_is_still_the_owners(start_container, sandbox, before, accident):
    sandbox.sh(before)
    client = start_container().client
    client.init(accessToken="a long secret", defaultUser="user", envVars={"A": "long" * 100})
    client.init(accessToken="a long secret", envVars={"A": "short"})

    with contextlib.suppress(OSError, http.client.HTTPException, RpcError, AssertionError):
        client.using(user="root").run(accident)
    wait_until(lambda: has_restarted(client), "the next daemon")

    assert client.using(token=None).get("/envs").status == 401
    assert client.post("/init", json={"accessToken": "a guess"}).status == 401
    assert client.run("echo $USER $A").stdout == b"user short\n"


@pytest.mark.parametrize("blanks", ["\t", "  "])
def test_export_may_be_followed_by_any_blanks(start_container, sandbox, blanks):
    sandbox.write("/etc/default/envd", f"export{blanks}ENVD_FLAGS='-env A=1'\nexported=2\n")
    client = start_container("-inherit-env").client
    assert client.run("echo $A $exported ${!ENVD*}").stdout == b"1 2\n"


def test_flags_in_a_misnamed_variable_get_a_warning(start_container, sandbox):
    sandbox.write("/etc/default/envd", "ENVD_OPTS='-token-file /etc/token'\n")
    container = start_container()
    wait_until(lambda: "ignoring the flags in ENVD_OPTS" in container.output)
