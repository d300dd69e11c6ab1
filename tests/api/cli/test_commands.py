"""envd ps, kill, logs, ports and health, and what all the subcommands share."""

import json
import os
import re
import signal
import socket

import pytest

from api.cli.helpers import run, spawn
from api.ports.helpers import WITHOUT_NETLINK, python_server, wait_for_forward
from api.upgrade.helpers import init_after_upgrade, upgrade
from support.connect import RpcError
from support.waiting import wait_until

SUBCOMMANDS = ["exec", "ps", "kill", "logs", "cp", "ports", "health"]


def table(output):
    return [re.split("  +", line) for line in output.decode().splitlines()]


def test_ps_says_why_each_command_ended(client, sandbox):
    failed = client.run("echo 12345; exit 3")
    long = client.run(["true", "é" * 200])
    killed = client.start(["sleep", "98"])
    assert run(sandbox, "kill", killed.pid) == (0, b"", "")
    killed.wait()
    late = client.start(["sleep", "97"], headers={"Connect-Timeout-Ms": "200"})
    with pytest.raises(RpcError, match=r"^deadline_exceeded"):
        late.wait()
    alive = client.using(user="user").start(["sh", "-c", "sleep 99\n#\x1b[2J"], tag="web")
    wait_until(lambda: len(client.call("List")["processes"]) == 1)

    heading, *rows = table(run(sandbox, "ps")[1])
    assert heading == ["PID", "USER", "TIME", "OUTPUT", "STATE", "TAG", "COMMAND"]
    assert all(re.fullmatch(r"0:00:\d\d", row.pop(2)) for row in rows)
    assert {int(pid): rest for pid, *rest in rows} == {
        alive.pid: ["user", "0 B", "running", "web", "sh -c sleep 99 #?[2J"],
        failed.pid: ["root", "6 B", "exit status 3", "-", "/bin/bash -c echo 12345; exit 3"],
        long.pid: ["root", "0 B", "exit status 0", "-", "true " + "é" * 97 + "..."],
        killed.pid: ["root", "0 B", "signal: terminated (by a client)", "-", "sleep 98"],
        late.pid: ["root", "0 B", "signal: killed (timed out)", "-", "sleep 97"],
    }
    assert json.loads(run(sandbox, "ps", "--json")[1]) == client.call("List", {"details": True})


@pytest.mark.parametrize("name", ["INT", "sigint", "2"])
def test_kill_takes_a_signal_by_name_or_number(client, sandbox, name):
    process = client.start(["sleep", "99"])
    assert run(sandbox, "kill", "-s", name, process.pid) == (0, b"", "")
    assert process.wait().end["status"] == "signal: interrupt"


def test_logs_gives_what_a_client_was_already_sent(client, sandbox):
    ended = client.run("echo out; echo cause >&2; exit 1")
    assert run(sandbox, "logs", ended.pid) == (0, b"out\n", "cause\n")

    job = client.start("read line; echo one; read line; echo two")
    assert run(sandbox, "logs", job.pid) == (0, b"", "")
    following = spawn(sandbox, "logs", job.pid, "-f")
    line = {"process": {"pid": job.pid}, "input": {"stdin": "Cg=="}}
    client.call("SendInput", line)
    assert following.stdout.readline() == b"one\n"
    assert run(sandbox, "logs", job.pid) == (0, b"one\n", "")
    client.call("SendInput", line)
    assert (following.communicate(), following.returncode) == ((b"two\n", b""), 0)


def test_a_shared_tag_means_the_newest_that_runs_or_else_the_ending(client, sandbox):
    older, newer = (client.start(f"echo {word}; exec sleep 99", tag="web") for word in "ab")
    for process, output in (newer, b"b\n"), (older, b"a\n"):
        process.read_until(output)
        assert run(sandbox, "logs", "web") == (0, output, "")
        assert run(sandbox, "kill", "web") == (0, b"", "")
        assert process.wait().end["status"] == "signal: terminated"
    assert run(sandbox, "logs", "-f", "web") == (0, b"a\n", "")
    assert run(sandbox, "kill", "")[0] == 1


def test_logs_says_how_much_is_gone(client, sandbox):
    process = client.run("head -c 3000000 /dev/zero")
    status, output, errors = run(sandbox, "logs", process.pid)
    assert (status, errors) == (
        0,
        f"envd: {3_000_000 - len(output)} bytes of output are no longer kept\n",
    )


def test_ports_lists_and_waits_across_an_upgrade(client, daemon, sandbox):
    client.init()
    with socket.create_server(("0.0.0.0", 3000)):
        assert table(run(sandbox, "ports")[1]) == [
            ["PORT", "ADDRESS", "FORWARDED", "PID", "PROCESS"],
            ["3000", "0.0.0.0", "no", "-", "-"],
        ]
        assert run(sandbox, "ports", "--wait", 3000)[0] == 0

        waiting = spawn(sandbox, "ports", "--wait=4000", "--json", "-addr", "tcp::49983")
        connections = "ss -Htni state established dport 49983"
        wait_until(lambda: "bytes_received" in sandbox.sh(connections), "the watch to begin")
        upgrade(client)
        init_after_upgrade(client)
        assert waiting.poll() is None
        with socket.create_server(("0.0.0.0", 4000)):
            assert json.loads(waiting.communicate()[0]) == {
                "ports": [{"port": 4000, "address": "0.0.0.0"}]
            }


@pytest.mark.parametrize("wrapper", [[], WITHOUT_NETLINK], ids=["sock_diag", "proc"])
def test_ports_without_the_token_are_those_of_the_sandbox_alone(peer, client, sandbox, wrapper):
    client.init(accessToken="key")
    server = client.using(user="user").start(python_server("127.0.0.1", 3000))
    wait_for_forward(3000)
    as_user = ["/usr/bin/setpriv", "--reuid=user", "--regid=user", "--clear-groups"]
    command = [*wrapper, *as_user, "envd", "ports"]
    assert table(sandbox.sh(command).encode())[1:] == [
        ["3000", "127.0.0.1", "-", str(server.pid), "python3"]
    ]
    # Another address may lead to another machine.
    status, _, errors = run(sandbox, "ports", "-addr", "tcp::49983", user="user")
    assert (status, "put the token in ENVD_TOKEN" in errors) == (1, True)


def test_health(client, daemon, sandbox):
    client.init(accessToken="key")
    assert run(sandbox, "health") == run(sandbox, "health", user="user") == (0, b"", "")
    daemon.stop()
    assert run(sandbox, "health", user="user") == (
        1,
        b"",
        "envd: cannot connect to tcp:127.0.0.1:49983: connection refused; "
        "start the daemon, or give its address with -addr\n",
    )


@pytest.mark.release_only
def test_health_gives_up_on_a_daemon_that_hangs(daemon, sandbox):
    daemon.process.send_signal(signal.SIGSTOP)
    result = run(sandbox, "health")
    daemon.process.send_signal(signal.SIGCONT)
    assert result == (1, b"", "envd: the daemon has not answered for 5 s\n")


def test_only_root_needs_no_token(client, sandbox):
    client.init(accessToken="key")
    assert run(sandbox, "ps")[0] == 0
    for options in {}, {"env": {"ENVD_TOKEN": "wrong"}}:
        status, _, errors = run(sandbox, "ps", user="user", **options)
        assert (status, "put the token in ENVD_TOKEN" in errors) == (1, True)
    status, _, errors = run(sandbox, "ps", "-addr", "unix:/run/e2b/envd.sock", user="user")
    assert (status, "permission denied" in errors) == (1, True)
    assert run(sandbox, "ps", user="user", env={"ENVD_TOKEN": "key"})[0] == 0


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"key", None),
        (b"\xef\xbb\xbfkey\r\n", None),
        (b"\n  key \n\n", None),
        (b"\n", "is empty"),
        (b"key\nX-Other: 1\n", "must hold the token alone, on one line"),
        ("key".encode("utf-16"), "in ASCII or UTF-8"),
    ],
)
def test_a_token_file_as_people_save_it(client, sandbox, content, problem):
    client.init(accessToken="key")
    sandbox.write("/tmp/token", content)
    status, _, errors = run(
        sandbox, "ps", "-token-file", "/tmp/token", user="user", env={"ENVD_TOKEN": "x"}
    )
    assert (status, errors) == (0, "") if problem is None else status == 1 and problem in errors


@pytest.mark.daemon("-listen=tcp:[::1]:7000", "-listen=unix:/tmp/s", "-listen=tcp::49983")
def test_each_form_of_address(daemon, sandbox):
    for address in "tcp:[::1]:7000", "unix:/tmp/s", "tcp:localhost:49983":
        assert run(sandbox, "exec", "-addr", address, "echo", env={"ENVD_ADDR": "bad"})[:2] == (
            0,
            b"\n",
        )
    assert "tcp::1: connection refused" in run(sandbox, "ps", env={"ENVD_ADDR": "tcp::1"})[2]


def test_mistakes_are_named(daemon, sandbox):
    for arguments, expected, problem in [
        (["exec"], 2, "too few arguments"),
        (["ps", "1"], 2, "too many arguments"),
        (["ps", "-token=secret"], 2, "ps has no flag -token\n"),
        (["logs", "-t", "1"], 2, "logs has no flag -t"),
        (["kill", "1", "-s"], 2, "-s needs a value"),
        (["kill", "-s", "0", "1"], 1, "there is no signal '0'"),
        (["kill", "one"], 1, "no process has the tag 'one'"),
        (["logs", "1"], 1, "no process has the pid '1'"),
        (["ports", "--wait", "0"], 1, "a port from 1 to 65535"),
        (["ps", "-addr", "localhost"], 1, "is not tcp:HOST:PORT"),
        (["cp", "a", "b"], 1, "must begin with ':'"),
    ]:
        status, _, errors = run(sandbox, *arguments)
        assert (status, problem in errors, "secret" in errors) == (expected, True, False), errors


@pytest.mark.release_only  # LeakSanitizer cannot inspect a first process.
def test_as_process_1_no_word_is_a_subcommand(start_daemon, sandbox):
    container = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    word_first = ["sh", "-c", 'exec "$0" health "$@"']
    sandbox.write("/etc/envd/flags", "-isnotfc -no-cgroups")
    daemon = start_daemon("-env=A=1", wrapper=[*container, *word_first])
    assert daemon.client.run("cat /proc/1/comm; echo $A").stdout == b"init\n1\n"
    os.kill(daemon.children()[0], signal.SIGTERM)
    assert daemon.wait() == 0


def test_the_help_shows_each_subcommand(daemon, sandbox):
    usage = run(sandbox, "-isnotfc", "-help")[2]
    for name in SUBCOMMANDS:
        status, _, own = run(sandbox, name, "-help")
        assert (status, f"  envd {name}" in own, f"  envd {name}" in usage) == (0, True, True)
