"""What the daemon prints and how it exits. tests/unit/options_test.c has the flags' syntax."""

import fcntl
import os
import re
import subprocess
import termios

import pytest

from api.upgrade.helpers import answers, init_after_upgrade, upgrade
from support import paths
from support.client import Client
from support.waiting import wait_until

# For a command line that the test does not let the harness add to.
CONFINED = "-isnotfc -no-cgroups -no-seccomp"


@pytest.fixture
def run(start_daemon):
    def run(*flags):
        daemon = start_daemon(*flags, wait=False)
        return daemon.wait(), daemon.output

    return run


def test_the_version_wins_and_has_no_side_effects(run, sandbox):
    assert run("-commit", "--version") == (0, "0.12.0+c.1\n")
    assert not sandbox.path("/run/e2b").exists()


def test_the_commit_is_seven_digits(run):
    status, output = run("-commit")
    assert status == 0
    assert re.fullmatch(r"[0-9a-f]{7}\n", output)


def test_help_succeeds_and_a_bad_flag_does_not(run):
    status, usage = run("-h")
    assert (status, usage.splitlines()[0]) == (0, "usage: envd [flags]")
    assert run("-verb") == (2, f"envd: there is no flag -verb\n{usage}")


def test_a_port_that_is_taken_is_fatal(daemon, run):
    status, output = run()
    assert (status, "address already in use" in output or "address in use" in output) == (1, True)


def test_a_second_daemon_leaves_the_firsts_state_alone(client, run, sandbox):
    client.init(accessToken="secret")
    assert run()[0] == 1
    upgrade(client)
    assert client.post("/init", json={"accessToken": "a guess"}).status == 401
    init_after_upgrade(client)
    assert client.get("/metrics").json()["envd_restarts"] == 0


@pytest.fixture
def type_in(build, sandbox):
    """Starts envd with exactly these words. Its flags file keeps any daemon confined."""
    sandbox.install(paths.BINARIES[build], paths.INSTALLED)
    sandbox.write("/etc/envd/flags", CONFINED)
    return lambda *words, **options: sandbox.popen(
        ["envd", *words], stderr=subprocess.PIPE, text=True, **options
    )


@pytest.mark.parametrize(
    ("words", "status", "last_line"),
    [
        ("help", 0, "$ENVD_TOKEN)"),
        ("log 5", 2, "there is no subcommand 'log'; the nearest is 'logs'"),
        ("exce -t -- bash", 2, "the nearest is 'exec'"),
        ("port --wait 80", 2, "the nearest is 'ports'"),
        ("version", 2, "the nearest is '-version'"),
        ("-token-file /etc/hostname ps", 2, "the subcommand 'ps' must come before its flags"),
    ],
)
def test_a_slip_of_the_hand_starts_no_daemon(type_in, sandbox, words, status, last_line):
    process = type_in(*words.split())
    output = process.communicate(timeout=10)[1]
    assert process.returncode == status
    assert output.endswith(f"{last_line}\n")
    assert ("usage: envd" in output) == (words[0] != "-")
    assert not sandbox.path("/run/e2b").exists()


@pytest.fixture
def terminal():
    ends = os.openpty()
    yield ends[1]
    for end in ends:
        os.close(end)


def take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def test_no_arguments_at_a_terminal_get_the_usage(type_in, terminal):
    process = type_in(stdin=terminal, preexec_fn=take_terminal)
    output = process.communicate(timeout=10)[1]
    assert (process.returncode, output.splitlines()[0]) == (2, "usage: envd [flags]")
    assert "to start the daemon from a terminal, give it a flag" in output


@pytest.mark.parametrize("starter", ["a unit", "a supervisor on the console", "a person"])
def test_a_daemon_that_is_meant_still_starts(type_in, terminal, starter):
    process = {
        "a unit": type_in,
        "a supervisor on the console": lambda: type_in(stdin=terminal),
        "a person": lambda: type_in("-isnotfc", stdin=terminal, preexec_fn=take_terminal),
    }[starter]()
    wait_until(lambda: answers(Client()), "the daemon")
    process.terminate()
    assert (process.communicate(timeout=10)[1], process.returncode) == ("", 0)


def test_no_flag_shows_in_the_process_list(start_daemon, sandbox):
    daemon = start_daemon("-env", "WORD=needle", "-workdir=/tmp")
    daemon.client.init()
    for _ in range(2):
        assert sandbox.sh(f"ps -o args= {daemon.inner_pid}").split() == [paths.INSTALLED]
        assert daemon.client.run("echo $WORD $PWD").stdout == b"needle /tmp\n"
        upgrade(daemon.client)
        init_after_upgrade(daemon.client)


def test_in_a_pid_namespace_there_is_no_metadata_service_by_default(run):
    """The usage shows the parsed default, and starts nothing. A guest's test has the other case."""
    assert "169.254.169.254" not in run("-help")[1]
