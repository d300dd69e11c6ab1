"""envd as a machine's first process."""

import subprocess

import pytest

from containers import services
from guest.restarts import daemon_pid, restart_daemon, run_unanswered
from support.waiting import wait_until

pytestmark = pytest.mark.parametrize("image", ["busybox"])


def test_the_system_is_prepared(guest):
    mounts = {
        line.split()[1]: line.split()[2:4] for line in guest.sh("cat /proc/mounts").splitlines()
    }
    expected = {
        "/proc": "proc",
        "/sys": "sysfs",
        "/dev": "devtmpfs",
        "/dev/pts": "devpts",
        "/dev/shm": "tmpfs",
        "/run": "tmpfs",
        "/sys/fs/cgroup": "cgroup2",
    }
    assert {path: mounts[path][0] for path in expected} == expected
    assert mounts["/"][1].startswith("rw")
    assert guest.sh("cat /sys/fs/cgroup/cgroup.subtree_control") == "cpu io memory pids\n"
    assert "<LOOPBACK,UP" in guest.sh("ip link show lo")
    assert guest.sh("ulimit -Sn; ulimit -Hn") == "1024\n524288\n"
    assert guest.sh("hostname") == "sandbox\n"
    assert guest.sh("echo $PATH").startswith("/usr/local/sbin:/usr/local/bin:")


def test_the_daemon_has_priority_and_its_commands_do_not(guest):
    report = "cut -d ' ' -f 19 /proc/{0}/stat; cat /proc/{0}/oom_score_adj; ionice -p {0}"
    assert guest.sh(report.format(daemon_pid(guest))) == "-20\n-1000\nrealtime: prio 4\n"
    assert guest.sh(report.format("$$")) == "0\n100\nbest-effort: prio 4\n"


def test_orphans_are_reaped(guest):
    orphan = int(guest.sh("sleep 1000 &>/dev/null & echo $!"))
    assert guest.sh(f"grep PPid /proc/{orphan}/status") == "PPid:\t1\n"
    guest.sh(f"kill {orphan}")
    wait_until(lambda: guest.sh(f"test -e /proc/{orphan} || echo gone"), "the orphan to be reaped")


def test_a_crashed_daemon_is_restarted(guest):
    restart_daemon(guest, "KILL")
    assert "the daemon died of signal 9" in guest.console


def test_a_restart_runs_a_replaced_binary(guest):
    inode = guest.sh(
        "cp /usr/bin/envd /tmp/new; mv /tmp/new /usr/bin/envd; stat -c %i /usr/bin/envd"
    )
    restart_daemon(guest)
    assert guest.sh("stat -L -c %i /proc/$PPID/exe; true") == inode
    assert guest.sh("cat /proc/$PPID/cmdline; true").rstrip("\0") == "/usr/bin/envd"


def test_a_restart_without_a_binary_still_serves(guest):
    guest.sh("rm /usr/bin/envd")
    restart_daemon(guest)
    assert "failed to execute '/usr/bin/envd': No such file or directory" in guest.console


@pytest.mark.parametrize(
    ("command", "last_words"),
    [
        ("reboot", "Restarting system"),
        ("poweroff", "Power down"),
        ("fsfreeze --freeze / && kill 1", "Restarting system"),
    ],
)
def test_shutdown_is_clean(guest, command, last_words):
    farewell = "trap 'echo saved >/farewell; exit' TERM; echo ready; sleep 1000 & wait"
    guest.client.start(farewell).read_until(b"ready")

    run_unanswered(guest, command)
    guest.wait_until_off()

    def debugfs(request):
        return subprocess.check_output(["/sbin/debugfs", "-R", request, guest.disk], text=True)

    assert f"reboot: {last_words}" in guest.console
    assert debugfs("cat /farewell") == "saved\n"
    assert "needs_recovery" not in debugfs("features")


def test_a_machine_has_the_metadata_service_by_default(guest):
    """The usage shows the parsed default, and starts nothing."""
    assert "(default 169.254.169.254:80)" in guest.sh("envd -isnotfc -help 2>&1")


@pytest.mark.heavy
def test_services_outlast_crashes_and_finish_at_a_shutdown(boot_guest, image):
    guest = boot_guest(image=image, files=services.files("httpd -f -vv -p 8000"))
    guest.client.user = "root"
    guest.log = lambda: guest.console
    services.check_restarts(guest, lambda: restart_daemon(guest, "KILL"))
    run_unanswered(guest, "kill 1")
    guest.wait_until_off()
    services.check_log_after_shutdown(guest)
