"""The services of -start."""

import os
import re
import signal

import pytest

from api.process.helpers import TERMINAL, close_stdin, is_alive
from api.upgrade.helpers import init_after_upgrade, upgrade
from support.waiting import wait_until

SERVER = "echo $$ >>/tmp/starts; echo serving; exec sleep 1000"
STATE = "/run/e2b/envd-services.json"


def starts(sandbox, name="starts"):
    return [int(pid) for pid in sandbox.sh(f"cat /tmp/{name} 2>/dev/null || true").split()]


def running(client):
    return {each["tag"]: each["pid"] for each in client.call("List").get("processes", [])}


def wait_for_start(sandbox, client, count, tag="service-1"):
    wait_until(lambda: len(starts(sandbox)) >= count, f"start {count}")
    pid = starts(sandbox)[count - 1]
    wait_until(lambda: running(client).get(tag) == pid, "it to be listed")
    return pid


def test_a_service_is_an_ordinary_process_with_the_images_settings(start_daemon, sandbox):
    command = "echo $(id -un) $PWD $A; until [ -e /tmp/go ]; do sleep 0.01; done; echo done"
    flags = ["-user=user", "-workdir=/opt", "-env=A=1", "-start", SERVER, "-start", command]
    client = start_daemon(*flags).client
    wait_until(lambda: set(running(client)) == {"service-1", "service-2"})
    service = client.attach(tag="service-2")
    sandbox.write("/tmp/go", "")
    assert service.wait().stdout.endswith(b"done\n")

    sandbox.sh(f"kill {wait_for_start(sandbox, client, 1)}")
    pid = wait_for_start(sandbox, client, 2)
    report = f"cd /proc/{pid}; echo $(stat -c %U .) $(readlink cwd); grep -z ^A= environ"
    assert sandbox.sh(report) == "user /opt\nA=1\0"


def test_the_children_of_a_crashed_service_are_ended_unless_they_left(start_daemon, sandbox):
    child = "sh -c 'echo $$ >>/tmp/%s; exec sleep 1000'"
    command = f"(timeout 99 {child % 'orphans'} &); setsid {child % 'leavers'} & {SERVER}"
    client = start_daemon("-start", command).client
    first = wait_for_start(sandbox, client, 1)
    (orphan,), (leaver,) = (
        wait_until(lambda name=name: starts(sandbox, name)) for name in ("orphans", "leavers")
    )
    sandbox.sh(f"kill -KILL {first}")
    wait_for_start(sandbox, client, 2)
    assert (is_alive(sandbox, orphan), is_alive(sandbox, leaver)) == (False, True)


def test_output_reaches_the_log_in_lines_and_a_client_too(start_daemon, sandbox):
    sandbox.write("/tmp/text", b"one\r\n\ttwo\x1b\0\n" + b"x" * 20_000 + b"\nlast")
    daemon = start_daemon("-start", "printf par; echo error >&2; sleep .1; cat /tmp/text")
    wait_until(lambda: "last" in daemon.output)
    lines = re.findall("^service-1: (.*)", daemon.output, re.MULTILINE)
    assert lines == ["error", "parone", "\ttwo??", "x" * 16384, "x" * 3616, "last"]
    assert daemon.client.attach(tag="service-1").wait().stdout == b"par" + sandbox.read("/tmp/text")


@pytest.mark.release_only
def test_a_log_that_nobody_reads_holds_up_nothing(start_daemon, sandbox):
    unread = ["sh", "-c", 'mkfifo /tmp/log; exec "$@" 1<>/tmp/log', "sh"]
    daemon = start_daemon("-start", f"seq 2000000; {SERVER}", wrapper=unread)
    wait_for_start(sandbox, daemon.client, 1)
    assert daemon.memory() < 16 << 20
    replace_by_upgrade(daemon)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-start", "exit 3"], "exit status 3"),
        (["-start", "true", "-user=ghost"], "there is no user 'ghost'"),
        (["-start", "true", "-workdir=/missing"], "/missing"),
    ],
)
def test_the_pause_doubles(start_daemon, flags, cause):
    daemon = start_daemon(*flags)
    wait_until(lambda: "400 ms" in daemon.output)
    failures = re.findall(r"service-1 failed, and starts again in (\d+) ms: (.*)", daemon.output)
    assert [pause for pause, _ in failures[:3]] == ["100", "200", "400"]
    assert cause in failures[0][1]


def replace_by_upgrade(daemon):
    daemon.client.init()
    upgrade(daemon.client)
    init_after_upgrade(daemon.client)


def replace_by_crash(daemon):
    daemon.process.kill()
    daemon.wait()
    daemon.start()


def replace_by_both(daemon):
    replace_by_crash(daemon)
    replace_by_upgrade(daemon)


@pytest.mark.parametrize("replace", [replace_by_upgrade, replace_by_crash, replace_by_both])
def test_the_next_daemon_starts_nothing_twice_and_still_supervises(start_daemon, sandbox, replace):
    once = "echo $$ >>/tmp/once"
    killed = "echo $$ >>/tmp/killed; sleep 1000"
    daemon = start_daemon("-start", SERVER, "-start", once, "-start", killed)
    client = daemon.client
    first = wait_for_start(sandbox, client, 1)
    wait_until(lambda: starts(sandbox, "killed") and "service-3" in running(client))
    client.call("SendSignal", {"process": {"tag": "service-3"}, "signal": "SIGNAL_SIGKILL"})
    wait_until(lambda: sandbox.read(STATE).count(b'"stopped"') == 2)

    replace(daemon)
    client.run("true")  # Any start at start-up is ahead of this one.

    assert running(client) == {"service-1": first}
    sandbox.sh(f"kill {first}")
    second = wait_for_start(sandbox, client, 2)
    assert running(client) == {"service-1": second}
    assert [len(starts(sandbox, name)) for name in ("starts", "once", "killed")] == [2, 1, 1]


@pytest.mark.parametrize("state", ['{"boot": "another", "service-1 %s": "stopped"}', "[%s"])
def test_the_state_of_another_boot_counts_for_nothing(start_daemon, sandbox, state):
    sandbox.write(STATE, state % SERVER)
    wait_for_start(sandbox, start_daemon("-start", SERVER).client, 1)


def test_a_pipe_of_the_services_own_is_not_taken_from_it(start_daemon, sandbox):
    command = "echo $$ >>/tmp/starts; exec > >(cat >/tmp/out); while :; do cat /tmp/in; done"
    sandbox.call(os.mkfifo, "/tmp/in")
    daemon = start_daemon("-start", command)
    wait_for_start(sandbox, daemon.client, 1)
    wait_until(lambda: sandbox.path("/tmp/out").exists() and sandbox.path(STATE).exists())
    replace_by_crash(daemon)
    sandbox.sh("seq 100000 >/tmp/in")
    wait_until(lambda: sandbox.read("/tmp/out").count(b"\n") == 100000)


@pytest.fixture
def start_first_process(start_daemon):
    container = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    return lambda *flags: start_daemon(*flags, wrapper=container)


def shut_down(daemon):
    os.kill(daemon.children()[0], signal.SIGTERM)
    assert daemon.wait() == 0


@pytest.mark.release_only  # LeakSanitizer cannot inspect a first process.
def test_a_shutdown_waits_only_for_those_that_are_finishing(start_first_process):
    daemon = start_first_process("-stop-timeout=600", "-start", SERVER, "-start", "exit 1")
    client = daemon.client
    script = "trap 'sleep .2; echo bye; exit 3' TERM; trap 'echo hup' HUP; echo up; sleep 99 & wait"
    command = client.start(script).read_until(b"up")
    client.start(["bash", "-i"], pty=TERMINAL).read_until(b"# ", "pty")
    shut_down(daemon)
    assert (command.wait().stdout, command.exit_code) == (b"up\nbye\n", 3)


@pytest.mark.release_only
def test_a_process_that_starts_during_a_shutdown_gets_sigterm_too(start_first_process):
    daemon = start_first_process("-stop-timeout=600")
    script = "trap 'echo finishing; read; exit' TERM; echo up; while :; do read -t .05; done"
    slow = daemon.client.start(script).read_until(b"up")
    os.kill(daemon.children()[0], signal.SIGTERM)
    slow.read_until(b"finishing")
    assert daemon.client.run(["sleep", "99"]).end["status"] == "signal: terminated"
    close_stdin(daemon.client, slow)
    assert daemon.wait() == 0


@pytest.mark.release_only
def test_a_flag_sets_how_long_a_shutdown_waits(start_first_process, sandbox):
    sandbox.write("/etc/default/envd", "ENVD_FLAGS=-stop-timeout=1")
    daemon = start_first_process()
    daemon.client.start("trap 'sleep 5; : >/tmp/late' TERM; echo up; sleep 99 & wait").read_until(
        b"up"
    )
    shut_down(daemon)
    assert not sandbox.path("/tmp/late").exists()
