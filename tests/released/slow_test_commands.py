"""Commands across an upgrade from a release, and back. In the first, each led its group."""

import pytest

from api.process.helpers import is_alive, kill, login, send, session
from api.process.test_descendants import JOB, REACHED, start_job
from api.process.test_details import details_by_pid
from api.upgrade.helpers import init_after_upgrade, upgrade
from released.releases import FIRST, LAST
from support import paths
from support.waiting import wait_until


def change_to(client, binary):
    upgrade(client, binary.read_bytes())
    assert init_after_upgrade(client)["procs_failed"] == 0


def test_a_signal_reaches_the_descendants_of_the_releases_commands(start_daemon, sandbox, build):
    client = start_daemon(binary=FIRST).client
    client.init()
    scripts = [REACHED["another group"], f"({JOB} &); sleep 99", f"{JOB} &"]
    started = [start_job(client, script) for script in scripts]
    leaver, spared = start_job(client, f"setsid {JOB} & wait")
    change_to(client, paths.BINARIES[build])

    assert details_by_pid(client)[leaver.pid].keys() == {"outputBytes"}
    for process, job in started:
        assert is_alive(sandbox, job)
        kill(client, process)
        wait_until(lambda job=job: not is_alive(sandbox, job))
    kill(client, leaver)
    assert client.attach(pid=leaver.pid).wait().exit_code == -1
    assert is_alive(sandbox, spared)


@pytest.mark.parametrize("release", [FIRST, LAST], ids=["first", "last"])
def test_commands_and_sessions_outlast_a_visit_to(daemon, client, sandbox, build, release):
    client.init()
    envs = {"ENVD_SESSION": "work"}
    moving = client.start(login("echo ready; read; cd /etc"), envs=envs).read_until(b"ready")
    sleeper = client.start(["sleep", "99"])
    process, job = start_job(client, REACHED["an orphan in another group"])
    change_to(client, release)
    send(client, moving, b"\n")
    kill(client, sleeper)
    assert client.attach(pid=moving.pid).wait().exit_code == 0
    assert client.attach(pid=sleeper.pid).wait().exit_code == -1

    change_to(client, paths.BINARIES[build])
    assert session(client)("pwd") == "/etc"
    kill(client, process)
    wait_until(lambda: not is_alive(sandbox, job) and not daemon.children())
