"""GET /metrics. OOM kills need a kernel of their own, and are tested in a guest."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

FIELDS = [
    *("ts", "cpu_count", "cpu_used_pct"),
    *("cpu_possible", "cpu_target", "cpu_target_attempts", "cpu_write_pending_ms"),
    *("mem_total", "mem_used", "mem_cache", "mem_limit", "mem_movable", "mem_kernel"),
    *("disk_used", "disk_total", "envd_uptime_ms", "envd_restarts", "commands_running"),
]


def fake(sandbox, name, text):
    sandbox.write(f"/tmp/{name}", text)
    sandbox.sh(f"mountpoint -q /proc/{name} || mount --bind /tmp/{name} /proc/{name}")


def test_the_fields_and_their_order(client, sandbox):
    before = int(time.time()) - 1
    response = client.get("/metrics")
    assert response.headers["Content-Type"] == "application/json"
    assert response.headers["Cache-Control"] == "no-store"
    assert response.text.endswith("}\n")
    metrics = response.json()
    assert list(metrics) == FIELDS
    assert before <= metrics["ts"] <= time.time()
    assert metrics["cpu_count"] == os.cpu_count()
    assert 0 < metrics["mem_used"] < metrics["mem_total"]


def test_the_disk_is_the_root(client, sandbox):
    before = client.get("/metrics").json()
    sandbox.write("/big", bytes(2**20))
    after = client.get("/metrics").json()
    assert after["disk_used"] - before["disk_used"] == 2**20
    assert after["disk_total"] == int(sandbox.sh("df -B1 --output=size /").split()[1])


def test_cpu_use_is_since_the_previous_call(sandbox, start_daemon):
    fake(sandbox, "stat", "cpu  100 0 0 900 0 0 0 0\ncpu0 0\n")
    client = start_daemon().client
    for busy, idle, percent in [
        (101, 902, 33.33),
        (101, 1000, 0),
        (102, 1099, 1),
        (110, 1099, 100),
    ]:
        fake(sandbox, "stat", f"cpu  {busy} 0 0 {idle} 0 0 0 0\ncpu0 0\n")
        assert client.get("/metrics").json()["cpu_used_pct"] == percent


def test_an_unreadable_source_is_a_bare_500(client, sandbox):
    fake(sandbox, "meminfo", "")
    response = client.get("/metrics")
    assert (response.status, response.body) == (500, b"")
    sandbox.sh("umount /proc/meminfo")
    assert client.get("/metrics").status == 200


def test_kills_are_left_out_without_the_kernels_log(start_hosted):
    assert list(start_hosted().client.get("/metrics").json()) == FIELDS


def test_callers_at_once_are_all_answered(client):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: client.get("/metrics").status, range(80))) == {200}
