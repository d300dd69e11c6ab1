"""envd exec."""

import contextlib
import os
import random
import signal
from subprocess import PIPE

import pytest

from api.cli.helpers import Relay, run, spawn
from api.upgrade.helpers import init_after_upgrade, upgrade
from support.waiting import wait_until

DATA = random.Random(1).randbytes(3_000_000)


def running(client):
    return client.call("List").get("processes", [])


def test_output_and_the_exit_code_pass_through(daemon, sandbox):
    script = "echo $0; echo err >&2; exit 3"
    assert run(sandbox, "exec", "--", "sh", "-c", script, "-t") == (3, b"-t\n", "err\n")
    assert run(sandbox, "exec", "sh", "-c", "kill -KILL $$") == (137, b"", "")
    assert run(sandbox, "exec", "sh", "-c", "kill -40 $$")[0] == 128 + 40
    status, _, errors = run(sandbox, "exec", "no-such-program")
    assert (status, "no-such-program" in errors) == (127, True)


def test_the_user_directory_and_variables(daemon, sandbox):
    flags = ["-u", "user", "-w=/tmp", "-e", "A=1=2", "-e", "B", "-e", "C"]
    script = "echo $(id -un) $PWD $A $B ${C-unset}"
    assert (
        run(sandbox, "exec", *flags, "sh", "-c", script, env={"B": "b"})[1]
        == b"user /tmp 1=2 b unset\n"
    )
    status, _, errors = run(sandbox, "exec", "-u", "nemo", "true")
    assert (status, "nemo" in errors, "ENVD_TOKEN" in errors) == (255, True, False)


def test_input_passes_through_and_ends(daemon, sandbox):
    assert run(sandbox, "exec", "cat", input=DATA) == (0, DATA, "")
    assert run(sandbox, "exec", "cat") == (0, b"", "")
    assert run(sandbox, "exec", "head", "-c", "5", input=DATA) == (0, DATA[:5], "")
    assert sandbox.sh("envd exec -- sh -c 'cat; echo lost' <&- >&-; echo $?") == "0\n"


def test_piped_input_to_a_terminal_ends_too(daemon, sandbox):
    status, output, _ = run(sandbox, "exec", "-t", "sh", "-c", "stty size; wc -c", input=b"ab")
    assert (status, output.replace(b"ab", b"")) == (0, b"24 80\r\n2\r\n")


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "QUIT", "USR1"])
def test_a_signal_reaches_the_command(daemon, sandbox, name):
    script = f"trap 'echo got; exit 9' {name}; echo ready; while :; do sleep 0.01; done"
    child = spawn(sandbox, "exec", "sh", "-c", script, stdin=PIPE)
    assert child.stdout.readline() == b"ready\n"
    child.send_signal(signal.Signals[f"SIG{name}"])
    assert (child.stdout.read(), child.wait()) == (b"got\n", 9)
    child.communicate()


@pytest.mark.parametrize("room", [0, 8192])
def test_a_signal_passes_input_and_output_that_nobody_reads(client, sandbox, room):
    with open("/dev/zero", "rb") as zeros:
        child = spawn(sandbox, "exec", "sh", "-c", "echo $$; exec yes", stdin=zeros)
    status = sandbox.path(f"/proc/{int(child.stdout.readline())}/status")
    wait_until(
        lambda: (
            int(client.call("List", {"details": True})["processes"][0]["details"]["outputBytes"])
            > 200_000
        )
    )
    # With a little room, the client finds both the signal and a write that will block.
    child.send_signal(signal.SIGSTOP)
    os.waitpid(child.pid, os.WUNTRACED)
    os.read(child.stdout.fileno(), room)
    child.terminate()
    child.send_signal(signal.SIGCONT)
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        wait_until(lambda: "zombie" in status.read_text(), "the command to die")
    child.communicate()
    assert child.returncode == 143


def test_an_alarm_ends_it_as_it_would_the_command(daemon, sandbox):
    def status(*prefix):
        child = sandbox.popen([*prefix, "sh", "-c", "echo; exec sleep 99"], stdout=PIPE)
        child.stdout.readline()
        child.send_signal(signal.SIGALRM)
        child.communicate(timeout=10)
        return child.returncode

    assert status("envd", "exec") == status() == -signal.SIGALRM


def test_a_command_that_handles_an_interrupt_keeps_its_status(daemon, sandbox):
    script = "trap 'exit 0' INT; echo ready; while :; do sleep 0.01; done"
    child = spawn(sandbox, "exec", "sh", "-c", script)
    child.stdout.readline()
    child.send_signal(signal.SIGINT)
    assert (child.communicate(), child.returncode) == ((b"", b""), 0)


def test_an_interrupt_that_comes_too_late_for_the_command_ends_the_client(client, sandbox):
    script = "echo ready; until [ -e /tmp/go ]; do sleep 0.01; done"
    child = spawn(sandbox, "exec", "sh", "-c", script)
    child.stdout.readline()
    child.send_signal(signal.SIGSTOP)
    sandbox.write("/tmp/go", "")
    wait_until(lambda: not running(client), "the command to end")
    child.send_signal(signal.SIGINT)
    child.send_signal(signal.SIGCONT)
    assert (child.communicate(), child.returncode) == ((b"", b""), -signal.SIGINT)


@pytest.mark.release_only  # LeakSanitizer cannot work under strace.
def test_the_client_runs_where_memory_cannot_be_executed(daemon, sandbox):
    refusal = "strace -o /dev/null -e inject=execveat:error=EACCES"
    assert sandbox.sh(f"{refusal} envd exec pgrep -c envd-client") == "1\n"


def test_a_closed_pipe_ends_the_command(client, sandbox):
    assert sandbox.sh("envd exec yes 2>&1 | head -1; echo ${PIPESTATUS[0]}") == "y\n141\n"
    wait_until(lambda: not running(client), "the command to end")


@pytest.mark.parametrize("limit", [70_001, 200_003])
def test_broken_connections_lose_and_repeat_no_byte(daemon, sandbox, limit):
    data = DATA[:900_000]
    with contextlib.closing(Relay(limit)) as relay:
        result = run(sandbox, "exec", "-addr", relay.address, "cat", input=data)
    assert result == (0, data, "")
    assert relay.cuts >= 8


def test_input_with_a_position_is_written_once(client):
    process = client.start("cat")
    for text, end in ("YWJj", 3), ("YWJj", 3), ("YmNkZQ==", 5), ("YQ==", 1), ("eA==", 0):
        client.call(
            "SendInput",
            {"process": {"pid": process.pid}, "input": {"stdin": text}, "endPosition": end},
        )
    client.call("CloseStdin", {"process": {"pid": process.pid}})
    assert process.wait().stdout == b"abcdex"


def test_input_that_is_half_written_survives_an_upgrade(client, sandbox):
    client.init(accessToken="key")
    sandbox.write("/tmp/data", DATA)
    script = "head -c 5000; until [ -e /tmp/go ]; do sleep 0.01; done; cat"
    with sandbox.path("/tmp/data").open("rb") as data:
        child = spawn(
            sandbox,
            "exec",
            "sh",
            "-c",
            script,
            stdin=data,
            user="user",
            env={"ENVD_TOKEN": "key"},
            bufsize=0,
        )
        first = child.stdout.read(1)
        wait_until(lambda: data.raw.tell() > 65536, "more input than the pipe holds")
    upgrade(client)
    init_after_upgrade(client)
    sandbox.write("/tmp/go", "")
    output, errors = child.communicate()
    assert (child.returncode, errors, first + output == DATA) == (0, b"", True)


def test_output_that_is_no_longer_kept_is_a_failure(client, sandbox):
    client.init()
    script = "echo ready; until [ -e /tmp/go ]; do sleep 0.01; done; head -c 99000000 /dev/zero"
    child = spawn(sandbox, "exec", "sh", "-c", script)
    child.stdout.readline()
    child.send_signal(signal.SIGSTOP)
    upgrade(client)
    init_after_upgrade(client)
    sandbox.write("/tmp/go", "")
    wait_until(lambda: not running(client), "the command to end")
    child.send_signal(signal.SIGCONT)
    output, errors = child.communicate()
    assert child.returncode == 255
    assert f"{99_000_000 - len(output)} bytes of output were lost".encode() in errors


def test_a_restarted_daemon_has_lost_the_command(daemon, sandbox):
    child = spawn(sandbox, "exec", "sh", "-c", "echo $$; exec sleep 99")
    pid = int(child.stdout.readline())
    daemon.restart()
    assert f"envd: lost process {pid}: no process has".encode() in child.communicate()[1]
    assert child.returncode == 255


def test_an_editor_under_tmux_follows_resizes_and_survives_an_upgrade(client, sandbox):
    def tmux(command):
        return sandbox.sh(f"tmux {command}", user="user", env={"ENVD_TOKEN": "key"})

    def wait_for(text):
        wait_until(lambda: text in tmux("capture-pane -p"), f"{text!r} on the screen")

    client.init(accessToken="key", defaultUser="user")
    sandbox.write(
        "/tmp/session",
        """before=$(stty -g)
        envd exec -t -- vim.tiny -N -u NONE /tmp/note
        echo "status $? $([ $before = $(stty -g) ] && echo restored)"; sleep 99""",
    )
    tmux("new-session -d -x 90 -y 20 sh /tmp/session")
    wait_for("[New]")
    tmux("send-keys ibefore Escape ':set columns? lines?' Enter")
    wait_for("columns=90")

    upgrade(client)
    tmux("send-keys Enter oduring Escape")
    tmux("resize-window -x 70 -y 30")
    init_after_upgrade(client)
    wait_until(lambda: tmux("capture-pane -p").count("~") == 27, "a repaint at the new size")
    tmux("send-keys oafter Escape :wq Enter")
    wait_for("status 0 restored")
    assert sandbox.read("/tmp/note") == b"before\nduring\nafter\n"
