"""Whom a signal reaches, also among the commands that another daemon started."""

import pytest

from api.process.helpers import TERMINAL, is_alive, kill, state_of
from api.upgrade.helpers import init_after_upgrade, upgrade
from support.connect import Process
from support.waiting import wait_until

JOB = "sh -c 'echo $$; exec sleep 99'"
REACHED = {
    "another group": f"cd /tmp; timeout 100 {JOB}; echo done",
    "an orphan in another group": f"(timeout 100 {JOB} &); sleep 99",
    "the first has exited": f"set -m; {JOB} &",
    "the first has left its group": f"{JOB} & exec timeout 100 sleep 99",
    "after the first's setsid": "exec setsid bash -c 'set -m; sleep 99 & echo $!; wait'",
}


def start_job(client, script, **fields):
    process = client.start(script, **fields).read_until(b"\n")
    return process, int(process.stdout)


@pytest.mark.parametrize("script", REACHED.values(), ids=REACHED)
def test_a_signal_reaches_every_descendant(client, sandbox, script):
    bystander = client.start(["sleep", "99"])
    process, job = start_job(client, script)
    kill(client, process)
    process.wait()
    wait_until(lambda: not is_alive(sandbox, job))
    assert is_alive(sandbox, bystander.pid)


def test_a_signal_reaches_those_left_behind_by_the_firsts_setsid(client, sandbox):
    process, job = start_job(client, 'timeout 100 sleep 99 & exec setsid sh -c "echo $!; read x"')
    kill(client, process)
    wait_until(lambda: not is_alive(sandbox, job))


@pytest.mark.parametrize("first", ["", "exec setsid"])
def test_a_descendant_that_called_setsid_is_spared_with_its_own(client, sandbox, first):
    sandbox.write("/tmp/daemon", f"timeout 100 {JOB}; echo done")
    process, job = start_job(client, f"{first} bash -c 'setsid sh /tmp/daemon & wait'")
    kill(client, process)
    process.wait()
    assert is_alive(sandbox, job)


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
def test_no_descendant_escapes_by_forking(client, sandbox, name):
    forker = "for i in $(seq 200); do sleep 77 & done"
    process = client.start(f"set -m; (set -m; {forker}) & (set -m; echo go; {forker}) & wait")
    kill(client, process.read_until(b"go"), name)
    process.wait()
    wait_until(lambda: sandbox.sh("pgrep -xf 'sleep 77' || true") == "")


def test_each_descendant_gets_the_signal_once(client):
    script = (
        "import os, signal as s; os.fork() or os.setpgid(0, 0)\n"
        "s.pthread_sigmask(s.SIG_BLOCK, [2, 15]); os.write(1, b'r')\n"
        "while s.sigwait([2, 15]) == 2: os.write(1, b'i')"
    )
    process = client.start(["python3", "-c", script]).read_until(b"rr")
    kill(client, process, "SIGINT")
    kill(client, process.read_until(b"ii"), "SIGTERM")
    assert process.wait().stdout == b"rrii"


@pytest.mark.parametrize("alone", [False, True])
def test_sigtstp_stops_whoever_does_not_handle_it(client, sandbox, alone):
    process, job = start_job(client, f"{JOB} & wait")
    kill(client, process, "SIGTSTP", firstProcessOnly=alone)
    wait_until(lambda: state_of(sandbox, process.pid) == "T")
    wait_until(lambda: (state_of(sandbox, job) == "T") != alone)


def test_a_terminals_jobs_are_left_to_its_shell(client, sandbox):
    process = client.start(f"trap '' HUP; set -m; {JOB} & wait", pty=TERMINAL)
    job = int(process.read_until(b"\n", "pty").pty)
    kill(client, process)
    process.wait()
    assert is_alive(sandbox, job)


@pytest.mark.parametrize("asked", [False, True])
def test_one_command_chooses_what_its_deadline_kills(start_daemon, sandbox, asked):
    client = start_daemon(f"-timeout-kills-group={not asked}").client
    client.init()
    options = {"headers": {"Connect-Timeout-Ms": 1500}, "timeoutKillsGroup": asked}
    process, job = start_job(client, REACHED["another group"], **options)
    upgrade(client)
    init_after_upgrade(client)
    request = {"process": {"pid": process.pid}, "details": True}
    end = Process(client.stream("Connect", request)).wait().end
    assert end["details"]["cause"] == "END_CAUSE_DEADLINE"
    wait_until(lambda: is_alive(sandbox, job) != asked)


def test_descendants_are_reached_after_an_upgrade(client, sandbox):
    client.init()
    started = [start_job(client, script) for script in REACHED.values()]
    upgrade(client)
    init_after_upgrade(client)
    for process, job in started:
        assert is_alive(sandbox, job)
        kill(client, process)
        wait_until(lambda job=job: not is_alive(sandbox, job))
