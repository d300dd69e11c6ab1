"""How and when a process ends: exits, signals, deadlines, and finding it before and after."""

import signal

import pytest

from api.process.helpers import (
    TERMINAL,
    close_stdin,
    detach,
    fails_with,
    is_alive,
    kill,
    listed,
    proc_file,
    send,
    state_of,
    wait_for_end,
)
from api.upgrade.helpers import init_after_upgrade, upgrade
from support.waiting import wait_until

KILLED = {"exitCode": -1, "status": "signal: killed", "error": "signal: killed"}


def start_with_job(client, script, **fields):
    """Starts a script whose first line of output is a job's pid, and returns both."""
    process = client.start(script, **fields).read_until(b"\n")
    return process, int(process.stdout)


def test_an_exit_is_reported(client, each_codec):
    assert client.run("true").end == {"exited": True, "status": "exit status 0"}
    words = "exit status 255"
    ending = {"exitCode": 255, "exited": True, "status": words, "error": words}
    assert client.run("exit 255").end == ending
    assert client.run("kill -9 $$").end == KILLED


@pytest.mark.parametrize("script", ["sleep 99 & echo $!; wait", "sleep 99 & echo $!"])
@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
def test_a_signal_reaches_the_whole_group(client, sandbox, script, name):
    process, job = start_with_job(client, script)
    kill(client, process, name)
    process.wait()
    wait_until(lambda: not is_alive(sandbox, job))


def test_an_interrupt_ends_the_wait_for_background_jobs(client, sandbox):
    process, job = start_with_job(client, "sh -c 'echo $$; exec sleep 99' &", details=True)
    wait_until(lambda: state_of(sandbox, process.pid) == "Z")
    kill(client, process, "SIGINT")
    assert (process.wait().exit_code, process.end["details"]["cause"]) == (0, "END_CAUSE_CLIENT")
    assert is_alive(sandbox, job)


def test_after_a_kill_the_exit_is_enough(client, sandbox):
    process, job = start_with_job(client, "setsid bash -c 'echo $$; exec sleep 99' & wait")
    kill(client, process)
    assert process.wait().end == KILLED
    assert is_alive(sandbox, job)


def test_a_job_that_never_stops_writing_does_not_put_off_a_killed_processs_end(client):
    process = client.start("setsid yes & wait").read_until(b"y\n")
    kill(client, process)
    assert process.wait().end == KILLED


def test_a_handled_sigterm_lets_the_process_finish(client):
    process = client.start("trap 'echo bye; exit 4' TERM; echo ready; while :; do sleep .1; done")
    kill(client, process.read_until(b"ready"), "SIGTERM")
    assert (process.wait().exit_code, process.stdout) == (4, b"ready\nbye\n")


def test_killing_its_own_group_harms_nobody_else(client):
    bystander = client.start(["cat"])
    assert client.run("trap 'kill 0' EXIT").end["status"] == "signal: terminated"
    send(client, bystander, b"alive")
    bystander.read_until(b"alive")


def test_setsid_works_in_place(client):
    assert client.run("setsid sh -c 'exit 7'").exit_code == 7
    assert client.run(["python3", "-c", "import os; os.setsid()"]).exit_code == 0


@pytest.mark.parametrize("by_deadline", [False, True])
def test_a_first_process_that_called_setsid_is_still_killed(client, sandbox, by_deadline):
    headers = {"Connect-Timeout-Ms": 500} if by_deadline else {}
    process, job = start_with_job(client, "setsid sh -c 'echo $$; exec sleep 99'", headers=headers)
    if not by_deadline:
        kill(client, process)
    wait_until(lambda: not is_alive(sandbox, job))


def test_background_jobs_keep_streaming_and_their_group_keeps_its_id(client, sandbox):
    process = client.start("exec 3<&0; cat <&3 & exit 7")
    wait_until(lambda: state_of(sandbox, process.pid) == "Z")
    assert listed(client) == [process.pid]
    send(client, process, b"later")
    close_stdin(client, process)
    assert (process.wait().stdout, process.exit_code) == (b"later", 7)
    assert state_of(sandbox, process.pid) == ""


def test_closing_its_output_does_not_end_a_process(client, sandbox):
    process = client.start("exec >&- 2>&-; : >/tmp/closed; read; exit 5")
    wait_until(sandbox.path("/tmp/closed").exists)
    send(client, process, b"\n")
    assert process.wait().exit_code == 5


def test_a_terminal_ends_with_the_exit_despite_a_background_job(client):
    process = client.run("trap '' HUP; sleep 99 & echo done", pty=TERMINAL)
    assert (process.exit_code, process.pty) == (0, b"done\r\n")


@pytest.mark.parametrize("kills_group", [False, True])
def test_a_deadline_kills_the_first_process_or_the_group(start_daemon, sandbox, kills_group):
    client = start_daemon(f"-timeout-kills-group={kills_group}").client
    headers = {"Connect-Timeout-Ms": 1000}
    process, job = start_with_job(client, "sleep 99 & echo $!; wait", headers=headers)
    watcher = client.attach(pid=process.pid)
    with fails_with("deadline_exceeded"):
        process.wait()
    assert process.end is None
    assert watcher.wait().end == KILLED
    wait_until(lambda: is_alive(sandbox, job) != kills_group)


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_a_kill_reaches_those_that_a_deadline_spared(client, daemon, sandbox, is_upgraded):
    client.init()
    script = "timeout 99 sh -c 'echo $$ >&2; exec sleep 99' | tail"
    process = client.start(script, headers={"Connect-Timeout-Ms": 500})
    job = int(process.read_until(b"\n", "stderr").stderr)
    wait_for_end(client, process)
    if is_upgraded:
        upgrade(client)
        init_after_upgrade(client)
    assert is_alive(sandbox, job)
    assert daemon.children() == []
    with fails_with("not_found"):
        kill(client, process, firstProcessOnly=True)

    kill(client, process)
    wait_until(lambda: state_of(sandbox, job) == "")
    wait_until(lambda: sandbox.sh("pgrep -x 'tail|timeout' || true") == "")
    with fails_with("not_found"):
        kill(client, process)


# clone3 with set_tid.
TAKE_PID = """import ctypes, os, sys
pid = ctypes.c_int(int(sys.argv[1]))
arguments = (ctypes.c_uint64 * 10)(0, 0, 0, 0, 17, 0, 0, 0, ctypes.addressof(pid), 1)
if ctypes.PyDLL(None).syscall(435, arguments, 80) == 0:
    os.closerange(0, 3), os.setsid(), os.execlp("sleep", "sleep", "99")
"""


def test_a_kill_spares_whoever_has_the_survivors_session_id_later(client, sandbox):
    script = "cut -d ' ' -f 6 /proc/$$/stat; exec sleep 99"
    process, session = start_with_job(client, script, headers={"Connect-Timeout-Ms": 300})
    wait_for_end(client, process)
    ended = sandbox.read("/proc/uptime").split()[0]
    wait_until(lambda: sandbox.read("/proc/uptime").split()[0] != ended)
    sandbox.sh(["python3", "-c", TAKE_PID, str(session)])
    wait_until(lambda: proc_file(sandbox, session, "comm") == "sleep\n")
    with fails_with("not_found"):
        kill(client, process)
    assert is_alive(sandbox, session)


def test_a_deadline_outlasts_its_client(client):
    process = client.start(["sleep", "99"], headers={"Connect-Timeout-Ms": 500})
    process.close()
    wait_for_end(client, process)
    assert client.attach(pid=process.pid).wait().end == KILLED


def test_a_deadline_on_connect_ends_only_the_stream(client):
    process = client.start(["cat"])
    with fails_with("deadline_exceeded"):
        client.attach(pid=process.pid, headers={"Connect-Timeout-Ms": 200}).wait()
    close_stdin(client, process)
    assert process.wait().exit_code == 0


def test_list_echoes_the_request(client, each_codec):
    process = client.start(["sleep", "99"], envs={"A": "b"}, cwd="~", tag="nap")
    config = {"cmd": "sleep", "args": ["99"], "envs": {"A": "b"}, "cwd": "~"}
    info = {"config": config, "pid": process.pid, "tag": "nap"}
    assert client.call("List") == {"processes": [info]}


def test_each_of_five_is_found_by_its_tag(client):
    pids = {tag: client.start(["cat"], tag=tag).pid for tag in ["a", "b", "", "é", "e"]}
    assert {tag: client.attach(tag=tag).pid for tag in pids} == pids


def test_a_shared_tag_means_the_newest_that_is_running(client):
    first, second, third, fourth = (client.start(["cat"], tag="same") for _ in range(4))
    for victim, newest in (third, fourth), (fourth, second), (first, second), (second, second):
        kill(client, victim)
        victim.wait()
        assert client.attach(tag="same").pid == newest.pid


def test_an_ending_can_be_connected_to_and_nothing_else(client, daemon):
    process = client.start("read; echo last words; exit 2", tag="job")
    detach(daemon, process)
    send(client, process, b"\n")
    wait_for_end(client, process)

    first, second = client.attach(tag="job").wait(), client.attach(pid=process.pid).wait()
    assert (first.stdout, first.exit_code) == (b"last words\n", 2)
    assert (second.stdout, second.exit_code) == (b"", 2)
    for call in kill, close_stdin, lambda *both: send(*both, b"x"):
        with fails_with("not_found"):
            call(client, process)


def test_a_reused_tag_drops_the_old_ending(client):
    old = client.run("true", tag="job")
    new = client.start(["cat"], tag="job")
    assert client.attach(tag="job").pid == new.pid
    with fails_with("not_found"):
        client.attach(pid=old.pid)


@pytest.mark.parametrize("name", ["Update", "SendInput", "SendSignal", "CloseStdin"])
def test_a_bad_selector(client, name):
    for selector in {"pid": 1}, {"pid": 0}, {"pid": 2**32 - 1}, {"tag": "nobody"}:
        with fails_with("not_found"):
            client.call(name, {"process": selector})
    for request in {}, {"process": {}}:
        with fails_with("unimplemented"):
            client.call(name, request)


@pytest.mark.parametrize("number", [0, 99, -9])
def test_an_unknown_signal_is_refused(client, number):
    process = client.start(["cat"])
    with fails_with("unimplemented"):
        client.call("SendSignal", {"process": {"pid": process.pid}, "signal": number})
    assert listed(client) == [process.pid]


def test_every_signal_is_sent_under_its_own_name(client):
    catchable = {number for number in signal.Signals if number < 32} - {
        signal.SIGKILL,
        signal.SIGSTOP,
    }
    names = [number.name for number in catchable]
    traps = "".join(f"trap 'echo {name}.' {name}; " for name in names)
    # Only a child of its own makes bash run the trap for SIGCHLD.
    names.remove("SIGCHLD")
    process = client.start(traps + "echo ready; while :; do read -t .02; done").read_until(b"ready")
    for name in names:
        kill(client, process, name)
        process.read_until(f"{name}.".encode())


def test_stopping_continuing_and_interrupting(client, sandbox, each_codec):
    process = client.start(["sleep", "99"])
    for name, state in ("SIGSTOP", "T"), ("SIGCONT", "S"):
        kill(client, process, name)
        wait_until(lambda state=state: state_of(sandbox, process.pid) == state)
    kill(client, process, "SIGINT")
    assert process.wait().end["status"] == "signal: interrupt"


def test_a_signal_can_spare_the_group(client, sandbox):
    process, job = start_with_job(client, "sleep 99 & echo $!; wait")
    kill(client, process, firstProcessOnly=True)
    assert process.wait().end == KILLED
    assert is_alive(sandbox, job)
