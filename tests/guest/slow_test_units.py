"""The service units, under the real systemd and OpenRC. make test-guest runs these."""

import pytest

from guest.restarts import daemon_pid, restart_daemon, run_unanswered

pytestmark = pytest.mark.timeout(900)  # OpenRC's shell scripts are slow under emulation.


@pytest.mark.parametrize("image", ["debian", "openrc"])
def test_the_daemon_has_priority(guest):
    pid = daemon_pid(guest)
    assert guest.sh(f"ps -o nice= {pid}").strip() == "-20"
    assert guest.sh(f"cat /proc/{pid}/oom_score_adj") == "-1000\n"
    assert guest.sh(f"ionice -p {pid}") == "realtime: prio 4\n"


@pytest.mark.parametrize("image", ["debian", "openrc"])
def test_restarts_have_no_limit(guest):
    # By default systemd gives up after 5, and OpenRC after 10.
    for _ in range(12):
        restart_daemon(guest, "KILL")
    assert guest.client.using(user="user").run("sudo id -u").stdout == b"0\n"


@pytest.mark.parametrize("image", ["debian"])
def test_systemd_protects_the_daemon(guest):
    cgroup = "/system.slice/envd.service"
    assert guest.sh(f"cat /proc/{daemon_pid(guest)}/cgroup") == f"0::{cgroup}\n"
    settings = guest.sh(
        f"cd /sys/fs/cgroup{cgroup}; cat memory.min memory.low cpu.weight io.weight"
    )
    assert settings.splitlines() == [str(50 << 20), str(100 << 20), "1000", "default 10000"]
    assert guest.sh("systemd-analyze verify --man=no envd.service 2>&1") == ""


@pytest.mark.parametrize("image", ["debian"])
def test_systemd_stops_the_daemon_in_order(guest):
    # Such a unit is stopped after the daemon, if the daemon is stopped as a unit at all.
    report = "/bin/sh -c 'echo daemons: $$(pgrep -cx envd) >/dev/console'"
    unit = f"[Unit]\nBefore=envd.service\n[Service]\nRemainAfterExit=yes\nExecStop={report}\n"
    guest.client.upload("/etc/systemd/system/earlier.service", unit.encode())
    guest.sh("systemctl daemon-reload; systemctl start earlier")
    run_unanswered(guest, "systemctl poweroff")
    guest.wait_until_off()
    assert "daemons: 0" in guest.console
