"""Restarts and /metrics in real containers."""

import contextlib
import json
import shlex

import pytest

from containers.runtime import Container, Setup

STATE = "/run/e2b/envd-49983.json"
MIB = 1 << 20

CURL = "curl -s --retry 20 --retry-all-errors --retry-delay 1 localhost:49983"
STATUS = f"{CURL}/envs -o /dev/null -w %{{http_code}}"
CRASH = "pid=$(pidof envd); kill -9 $pid; while [ -e /proc/$pid ]; do sleep 0.01; done"


@pytest.mark.parametrize("runtime", ["runc", "runsc"])
def test_the_token_outlasts_the_daemon_but_not_the_container(runtime):
    with contextlib.closing(Container(runtime, Setup())) as first:
        first.sh(CURL + """/init -d '{"accessToken":"t"}'""")
        assert first.sh(f"{CRASH}; {STATUS}") == "401"
        saved = first.sh(f"cat {STATE}")
    with contextlib.closing(Container(runtime, Setup())) as second:
        second.sh(f"{STATUS}; echo {shlex.quote(saved)} >{STATE}")
        assert second.sh(f"{CRASH}; {STATUS}") == "200"


def test_metrics_are_the_containers_own():
    limits = {"memory": {"limit": 128 * MIB}, "cpu": {"quota": 5000, "period": 100000}}
    with contextlib.closing(Container("runc", Setup(resources=limits))) as container:
        before = json.loads(container.sh(f"{CURL}/metrics"))
        after = json.loads(container.sh(f"head -c 32M /dev/zero >/dev/shm/held; {CURL}/metrics"))
    assert (after["mem_total"], after["cpu_count"]) == (128 * MIB, 1)
    assert 24 * MIB < after["mem_used"] - before["mem_used"] < 48 * MIB
    assert 32 * MIB <= after["mem_cache"] < 128 * MIB
    assert after["cpu_used_pct"] > 20  # Of even one whole CPU it is at most 5.


def test_the_memory_budget_follows_the_containers_limit():
    # The budget of a machine with more than 280 MiB would hold this.
    call = "localhost:49983/process.Process/SendInput -H 'Content-Type: application/json'"
    send = f"head -c 70M /dev/zero | curl -s -X POST -T - {call}"
    limits = {"memory": {"limit": 256 * MIB}}
    with contextlib.closing(Container("runc", Setup(resources=limits))) as container:
        assert f"limited to {64 * MIB} bytes" in container.sh(f"{STATUS}; {send}")


@pytest.mark.parametrize("runtime", ["runc", "runsc"])
def test_the_token_outlasts_the_daemon_where_nothing_can_be_written(runtime):
    with contextlib.closing(Container(runtime, Setup(is_read_only=True))) as container:
        container.sh(CURL + """/init -d '{"accessToken":"t"}'""")
        assert container.sh(f"set -e; test ! -e {STATE}; {CRASH}; {STATUS}") == "401"
        # SIGTERM, which must not open it either.
        assert container.sh(f"{CRASH.replace('-9', '-15')}; {STATUS}") == "401"
        assert "169.254.169.254" not in container.sh("/envd -isnotfc -help 2>&1")
