"""Cgroups and freezes, on a real kernel."""

import contextlib
import http.client
import json

import pytest

from api.upgrade.helpers import init_after_upgrade, upgrade
from guest.cgroups import populate, requested, settled, system
from support.connect import RpcError
from support.waiting import wait_until

TERMINAL = {"size": {"cols": 80, "rows": 24}}
WORKLOAD = {"user", "ptys"}


def freeze(guest, **query):
    """The figures that are not zero, without the times."""
    response = guest.client.post("/freeze", query={"maxWaitMs": 10000, **query})
    assert response.status == 200, response
    return {name: value for name, value in response.json().items() if value and "Ms" not in name}


def audit(guest, **fields):
    return json.loads(guest.client.post("/init", json=fields).headers["X-Envd-Freeze-Audit"] or "0")


def test_children_start_in_their_cgroups_which_have_limits(guest):
    where = ["cat", "/proc/self/cgroup"]
    assert guest.client.run(where).stdout == b"0::/user\n"
    assert guest.client.run(where, pty=TERMINAL).pty == b"0::/ptys\r\n"
    assert system(guest, "cat /proc/self/cgroup") == system(guest, "cat /proc/$PPID/cgroup")

    total = int(guest.sh("head -n 1 /proc/meminfo").split()[1]) * 1024
    limit = str((total - total // 8) // 4096 * 4096)
    settings = system(guest, "cat {user,ptys}/{cpu.weight,io.weight,memory.high,memory.max}")
    assert settings.splitlines() == [
        *["50", "default 10", limit, limit],
        *["200", "default 50", limit, limit],
    ]


def test_a_legacy_freeze_stops_the_workload_alone(guest):
    populate(guest, "service")
    cat = guest.client.start(["cat"])
    assert freeze(guest) == {"mode": "legacy", "requested": 2, "frozen": 2}
    assert settled(guest) == WORKLOAD
    guest.client.call("SendInput", {"process": {"pid": cat.pid}, "input": {"stdin": b"hello"}})
    assert not audit(guest)
    assert settled(guest) == set()
    cat.read_until(b"hello")


def test_a_hierarchy_freeze_spares_the_daemon_and_the_allowlist(guest):
    own, journal = "system.slice/envd.service", "system.slice/systemd-journald.service"
    guests = {"user.slice", "system.slice/cron.service", f"{own}/helper", "init.scope.not"}
    populate(guest, *guests, "init.scope", journal, "user.slice/session")
    system(
        guest,
        "echo +memory >system.slice/cgroup.subtree_control; echo 4096 >system.slice/memory.min;"
        f"echo max >{own}/memory.min; echo 8192 >{own}/memory.low; echo $PPID >{own}/cgroup.procs",
    )
    guest.client.init()
    upgrade(guest.client)  # The daemon looks for its own cgroup when it starts.
    memory = json.loads(guest.client.post("/init", "rubbish").headers["X-Envd-Memory"])
    assert memory == {"request": 2**63 - 1, "low": 8192, "floor": 4096, "partial": False}
    guest.client.init()

    expected = {"mode": "hierarchy", "visited": 10, "allowlisted": 2, "requested": 6, "frozen": 6}
    assert freeze(guest, mode="hierarchy") == expected
    assert requested(guest) == WORKLOAD | guests

    system(guest, "mkdir late; echo 1 >init.scope/cgroup.freeze")
    figures = {"visited": 13, "frozen": 7, "escaped": 1, "violations": 1, "truncated": False}
    assert audit(guest, thaw="skip") == figures
    assert audit(guest) == figures
    assert requested(guest) == set()
    assert not audit(guest)


def test_a_cgroup_that_the_guest_froze_stays_frozen(guest):
    paused = {"paused", "docker/paused"}
    populate(guest, *paused, "docker/running")
    system(guest, "echo 1 | tee {paused,docker/paused}/cgroup.freeze")
    for _ in range(2):  # The second must not take the first's work for the guest's.
        assert freeze(guest, mode="hierarchy")["preFrozen"] == 2
        assert requested(guest) == WORKLOAD | paused | {"docker"}
    assert guest.client.post("/unfreeze").status == 204
    assert settled(guest) == paused

    guest.client.init()
    upgrade(guest.client)
    init_after_upgrade(guest.client)
    assert settled(guest) == paused


def test_a_start_is_refused_while_the_guest_has_its_cgroup_frozen(guest):
    system(guest, "echo 1 >ptys/cgroup.freeze")
    with pytest.raises(RpcError, match=r"^unavailable: .*'ptys' is frozen"):
        guest.client.run("true", pty=TERMINAL)
    assert guest.sh("echo fine") == "fine\n"


def test_a_freeze_is_bounded_and_counts_what_it_cannot_do(guest):
    system(guest, "mkdir a b c; rmdir ptys")
    expected = {"visited": 2, "truncated": True, "requested": 3, "frozen": 3, "failed": 1}
    assert freeze(guest, mode="hierarchy", maxCgroups=2) == {"mode": "hierarchy", **expected}
    assert requested(guest) == {"user", "a", "b"}

    response = guest.client.post("/unfreeze")
    assert (response.status, "ptys" in response.json()["message"]) == (500, True)
    assert requested(guest) == set()
    assert guest.sh("echo fine") == "fine\n"


def has_restarted(client):
    with contextlib.suppress(OSError, http.client.HTTPException):
        return client.using(timeout=2).get("/metrics").json()["envd_restarts"] > 0


def test_a_restarted_daemon_thaws_what_the_last_one_froze(guest):
    populate(guest, "service", "paused")
    system(guest, "echo 1 >paused/cgroup.freeze")
    guest.client.init(accessToken="old")
    freeze(guest, mode="hierarchy")
    with contextlib.suppress(OSError, http.client.HTTPException):
        guest.client.start("kill $PPID", tag="_system").close()
    wait_until(lambda: has_restarted(guest.client), "the next daemon")
    assert requested(guest) == WORKLOAD | {"service", "paused"}
    with pytest.raises(RpcError, match=r"^unavailable"):
        guest.client.run("true")
    guest.client.init(accessToken="old")
    assert requested(guest) == {"paused"}


def test_a_frozen_root_keeps_no_daemon_from_saving_its_state_or_starting(guest):
    assert guest.client.post("/fsfreeze").status == 204
    guest.client.init(accessToken="secret")
    with contextlib.suppress(OSError, http.client.HTTPException):
        guest.client.start("grep -q tokenHash /run/e2b/envd-49983.json && kill $PPID").close()
    wait_until(lambda: has_restarted(guest.client), "the next daemon")
    assert guest.client.post("/fsthaw").status == 204
