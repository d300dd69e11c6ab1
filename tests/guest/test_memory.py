"""The limit on commands in a guest whose memory grows, and the figures of a limited cgroup."""

import json

import pytest

from guest.cgroups import ROOT, system
from guest.machine import now
from guest.metadata import TOKEN, boot_with_metadata
from support.waiting import wait_until

pytestmark = pytest.mark.heavy

MIB = 1 << 20


def limit_for(total, plugged):
    return total - min(total // 8, 128 * MIB) - plugged // 64


def limits(guest):
    return {int(each) for each in system(guest, "cat {user,ptys}/memory.{high,max}").split()}


def report(guest):
    response = guest.client.post("/init", json={"accessToken": TOKEN, "timestamp": now()})
    assert response.status == 204
    return json.loads(response.headers["X-Envd-Memory"])


def mem_total(guest):
    return int(system(guest, "head -n 1 /proc/meminfo").split()[1]) * 1024


def plug(guest, size):
    """Returns MemTotal, once it has grown."""
    property_ = {"path": "/machine/peripheral/plug", "property": "requested-size"}
    expected = mem_total(guest) + size - guest.qmp("qom-get", **property_)
    guest.qmp("qom-set", **property_, value=size)
    wait_until(lambda: mem_total(guest) == expected, "the memory to come online", 60)
    return expected


def test_the_limit_follows_plugged_memory(boot_guest):
    guest = boot_with_metadata(boot_guest, pluggable_mib=1024)
    guest.client.init(accessToken=TOKEN)
    total = mem_total(guest)
    assert report(guest)["limit"] == {"mem_total": total, "applied": limit_for(total, 0)}
    hog = ["dd", "if=/dev/zero", "of=/dev/null", "bs=400M", "count=1"]
    assert guest.client.run(hog).exit_code != 0

    # With no /init, and long before the periodic check, only the kernel's event can do this.
    total = plug(guest, 512 * MIB)
    limit = limit_for(total, 512 * MIB)
    wait_until(lambda: guest.client.get("/metrics").json()["mem_limit"] == limit, timeout=10)
    assert limits(guest) == {limit // 4096 * 4096}
    assert guest.client.run(hog).exit_code == 0

    # What E2B's host asks of the header.
    memory = report(guest)
    assert memory["limit"] == {"mem_total": total, "applied": limit}
    layout = memory["layout"]
    assert (layout["policy"], layout["auto_online"]) == ("auto-movable", "online")
    assert layout["movable"] >= 0.9 * 512 * MIB
    assert layout["movable"] + layout["kernel"] == total
    metrics = guest.client.get("/metrics").json()
    assert (metrics["mem_movable"], metrics["mem_kernel"]) == (layout["movable"], layout["kernel"])
    assert metrics["mem_online_policy"] == "auto-movable"

    # Half a block raises an event. The other half raises none, so it takes an /init.
    total = plug(guest, 576 * MIB)
    wait_until(lambda: report(guest)["limit"]["mem_total"] == total)
    system(guest, f"echo {300 * MIB} >user/memory.max")
    report(guest), report(guest)
    assert 300 * MIB in limits(guest)
    total = plug(guest, 640 * MIB)
    limit = limit_for(total, 640 * MIB)
    wait_until(lambda: report(guest)["limit"]["applied"] == limit, timeout=10)
    assert limits(guest) == {limit // 4096 * 4096}

    # A run that fails keeps the old figures, and the next one tries again.
    system(guest, "mount --bind /dev/full user/memory.high")
    grown = plug(guest, 768 * MIB)
    failed = wait_until(lambda: (each := report(guest)["limit"]).get("pending") and each)
    assert (failed["mem_total"], failed["applied"]) == (total, limit)
    assert "user/memory.high" in failed["error"]
    system(guest, "umount user/memory.high")
    expected = {"mem_total": grown, "applied": limit_for(grown, 768 * MIB)}
    wait_until(lambda: report(guest)["limit"] == expected, timeout=10)


def test_metrics_are_those_of_the_cgroup_at_the_mount_point(guest):
    """As a container with a cgroup namespace sees it."""
    system(guest, f"echo {64 * MIB} >user/memory.max; echo 20000 100000 >user/cpu.max")
    system(guest, f"mount --bind user {ROOT}")
    before = guest.client.get("/metrics").json()
    guest.sh("dd if=/dev/zero of=/dev/shm/held bs=1M count=16")
    guest.sh("while ((SECONDS < 2)); do :; done")
    after = guest.client.get("/metrics").json()
    assert (after["mem_total"], after["cpu_count"]) == (64 * MIB, 1)
    assert 15 * MIB < after["mem_used"] - before["mem_used"] < 20 * MIB
    assert 15 * MIB < after["mem_cache"] < 40 * MIB
    assert after["cpu_used_pct"] > 50  # Of the machine's CPU it is at most 20.
