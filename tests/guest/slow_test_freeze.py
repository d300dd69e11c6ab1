"""Freezes and upgrades under systemd, and after a long wait. make test-guest runs these."""

import contextlib
import http.client
import json

import pytest

from api.upgrade.helpers import init_after_upgrade, upgrade
from guest.cgroups import requested, settled, system
from guest.test_freeze import has_restarted
from support import paths
from support.waiting import wait_until

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("image", ["debian"])
def test_a_hierarchy_freeze_stops_services_but_not_systemd(guest):
    guest.sh("systemd-run --unit=sleeper sleep 600; systemctl start systemd-journald")
    figures = guest.client.post("/freeze?mode=hierarchy&maxWaitMs=20000").json()
    assert (figures["failed"], figures["notFrozen"]) == (0, 0)
    frozen = settled(guest)
    assert frozen >= {"user", "ptys", "system.slice/sleeper.service"}
    assert not frozen & {"init.scope", "system.slice/systemd-journald.service"}
    assert system(guest, "systemctl is-active envd") == "active\n"

    headers = guest.client.post("/init").headers
    audit = json.loads(headers["X-Envd-Freeze-Audit"])
    assert (audit["frozen"], audit["violations"]) == (len(frozen), 0)
    assert json.loads(headers["X-Envd-Memory"])["request"] == 50 << 20
    assert requested(guest) == set()


@pytest.mark.parametrize("image", ["debian"])
def test_an_upgraded_daemon_is_the_same_service_with_the_same_priority(guest):
    describe = (
        "systemctl show -p MainPID -p NRestarts envd; ps -o nice= $PPID; ionice -p $PPID;"
        "cat /proc/$PPID/oom_score_adj; ulimit -Sn"
    )
    before = guest.sh(describe)
    guest.client.init()
    upgrade(guest.client, paths.BINARIES["release"].read_bytes())
    init_after_upgrade(guest.client)
    assert guest.sh(describe) == before


def test_the_workload_is_thawed_if_no_init_follows_an_upgrade(guest):
    guest.client.init()
    await_upgrade = "until grep -q envd.next /proc/$PPID/cmdline; do sleep 0.1; done"
    guest.client.start(f"{await_upgrade}; echo thawed >/dev/console").close()
    upgrade(guest.client, paths.BINARIES["release"].read_bytes())
    assert "thawed" not in guest.console
    wait_until(lambda: "thawed" in guest.console, "the daemon to stop waiting", timeout=120)


@pytest.mark.timeout(900)
def test_the_workload_is_thawed_ten_minutes_after_a_crash(guest):
    assert guest.client.post("/freeze?maxWaitMs=20000").json()["frozen"] == 2
    with contextlib.suppress(OSError, http.client.HTTPException):
        guest.client.start("kill -9 $PPID", tag="_system").close()
    wait_until(lambda: has_restarted(guest.client), "the next daemon")
    assert requested(guest) == {"user", "ptys"}
    guest.client.timeout = 700
    system(guest, "while grep -qx 1 user/cgroup.freeze ptys/cgroup.freeze; do sleep 5; done")
    assert not requested(guest)
    # Under systemd, the daemon's warnings go to the journal.
    journal = "journalctl -u envd 2>&1 || true"
    wait_until(lambda: "frozen for too long" in guest.console + system(guest, journal))
    assert guest.sh("echo running") == "running\n"
