"""The services of -start."""

import re

import pytest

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


def test_a_service_is_restarted_though_its_child_holds_its_output(start_daemon, sandbox):
    client = start_daemon("-start", f"sleep 1000 & {SERVER}").client
    sandbox.sh(f"kill -KILL {wait_for_start(sandbox, client, 1)}")
    wait_for_start(sandbox, client, 2)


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


@pytest.mark.parametrize("replace", [replace_by_upgrade, replace_by_crash])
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

    assert running(client) == ({"service-1": first} if replace is replace_by_upgrade else {})
    sandbox.sh(f"kill {first}")
    second = wait_for_start(sandbox, client, 2)
    assert running(client) == {"service-1": second}
    assert [len(starts(sandbox, name)) for name in ("starts", "once", "killed")] == [2, 1, 1]


@pytest.mark.parametrize("state", ['{"boot": "another", "service-1 %s": "stopped"}', "[%s"])
def test_the_state_of_another_boot_counts_for_nothing(start_daemon, sandbox, state):
    sandbox.write(STATE, state % SERVER)
    wait_for_start(sandbox, start_daemon("-start", SERVER).client, 1)
