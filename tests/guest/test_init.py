"""What /init and /metrics need a kernel of their own for: the clock, CPUs and OOM kills."""

import datetime
import json
import time

import pytest

from guest.metadata import TOKEN, boot_with_metadata
from support.waiting import wait_until

pytestmark = pytest.mark.heavy

HOUR = 3600
YEAR_2040 = 2_208_988_800


def init_at(guest, seconds):
    zone = datetime.timezone(datetime.timedelta(hours=-7))
    guest.client.init(timestamp=datetime.datetime.fromtimestamp(seconds, zone).isoformat())


def clock(guest):
    return guest.client.get("/metrics").json()["ts"]


def test_the_clock_follows_the_newest_timestamp(guest):
    started = time.monotonic()

    def is_running_from(seconds):
        return 0 <= clock(guest) - seconds <= time.monotonic() - started + 1

    init_at(guest, YEAR_2040)
    assert is_running_from(YEAR_2040)
    init_at(guest, YEAR_2040 - HOUR)
    assert is_running_from(YEAR_2040)
    guest.sh(f"date -s @{YEAR_2040 + 2 * HOUR}")
    init_at(guest, YEAR_2040 + HOUR)
    assert is_running_from(YEAR_2040 + HOUR)


def test_cpus_go_offline_and_come_back(boot_guest):
    guest = boot_with_metadata(boot_guest, cpus=3)
    client = guest.client.using(token=TOKEN)
    for count, online in [(1, "0\n"), (2, "0-1\n")]:
        response = client.post("/init", json={"accessToken": TOKEN, "cpuCount": count})
        status = json.loads(response.headers["X-Envd-Cpus"])
        assert (status["possible"], status["target"]) == (3, count)
        wait_until(lambda: client.get("/metrics").json()["cpu_target_attempts"], timeout=60)
        assert client.run("cat /sys/devices/system/cpu/online").stdout.decode() == online
        assert client.get("/metrics").json()["cpu_count"] == count


def test_a_memory_hog_is_killed_and_reported(boot_guest):
    guest = boot_with_metadata(boot_guest)
    client = guest.client

    def kills():
        return client.get("/metrics").json().get("oom_kills")

    wait_until(lambda: kills() == [])
    guest.sh("echo '<3>Out of memory: Killed process 7 (forged) total-vm:1kB' >/dev/kmsg")
    hog = client.run(["dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"])
    assert hog.end["status"] == "signal: killed"
    reported = wait_until(kills)
    assert [kill["process"] for kill in reported] == ["dd"]

    guest.sh("cd /sys/fs/cgroup; mkdir small; echo 1M >small/memory.max")
    starve = "(echo 0 >/sys/fs/cgroup/small/cgroup.procs; exec tail /dev/zero)"
    guest.sh(f"for _ in {{1..32}}; do {starve}; done; true")
    wait_until(lambda: [kill["process"] for kill in kills()] == ["tail"] * 32)
    sequence = [kill["seq"] for kill in reported + kills()]
    assert sequence == sorted(set(sequence))
