"""What process output costs a guest of 256 MiB, and what a frozen root does to it.

make test-guest runs these.
"""

from pathlib import Path

import pytest

from api.process.helpers import MIB, kill, listed, send, wait_for_end
from api.process.test_resume import follow_from
from api.upgrade.helpers import init_after_upgrade, upgrade
from guest.cgroups import system
from support import paths
from support.waiting import wait_until

pytestmark = [pytest.mark.heavy, pytest.mark.parametrize("image", ["busybox"])]

BUDGET = 64 * MIB


def number(guest, command):
    return int(system(guest, command))


def statistic(guest, cgroup, name):
    return number(guest, f"sed -n 's/^{name} //p' {cgroup}/memory.stat")


def count_output_files(guest):
    return number(guest, "ls -l /proc/$PPID/task/*/fd | grep -o 'envd-......' | sort -u | wc -l")


@pytest.fixture
def client(guest):
    """The daemon gets a cgroup, which is charged for its files in /run and its sockets too."""
    system(guest, "mkdir daemon && echo $PPID >daemon/cgroup.procs")
    guest.client.init()
    return guest.client.using(codec="proto", timeout=120)


def test_an_upgrade_needs_8_mib_beyond_what_the_daemon_holds(guest, client):
    script = "read x; yes $$ | head -c 1100000; : >/tmp/printed.$$; exec sleep 600"
    talkers = []
    for _ in range(60):
        talkers.append(client.start(["sh", "-c", script]))
        talkers[-1].close()
        send(client, talkers[-1], b"\n")
    wait_until(
        lambda: number(guest, "sleep 1; ls /tmp | grep -c printed || :") == 60, "the output", 240
    )
    held = number(guest, "cat daemon/memory.current")
    assert held > 55 * MIB

    upgrade(client, paths.BINARIES["release"].read_bytes())
    outcome = init_after_upgrade(client)
    peak = number(guest, "cat daemon/memory.peak")
    print(f"held {held}, peak {peak}")
    assert (outcome["procs"], outcome["procs_failed"]) == (60, 0)
    assert peak - held <= 8 * MIB
    assert number(guest, "sed -n 's/^oom_kill //p' /proc/vmstat") == 0
    for talker in talkers[0], talkers[-1]:
        again = follow_from(client, talker.pid, 0)
        kill(client, talker)
        assert again.wait().stdout == (b"%d\n" % talker.pid * 600000)[:1100000][-MIB:]


def test_clients_that_never_read_stay_within_the_budget(guest, client):
    free = number(guest, "df -k /var/tmp | awk 'END { print $4 }'") * 1024
    # Or the test's own network would first take megabytes from each, which is slow when emulated.
    for name in "tcp_rmem", "tcp_wmem":
        Path("/proc/sys/net/ipv4", name).write_text("4096 16384 16384")
    gate = client.start(["sh", "-c", "mkfifo /tmp/go; exec 3<>/tmp/go; echo; exec sleep 600"])
    gate.read_until(b"\n")
    stalled = [
        client.start(["sh", "-c", "exec </tmp/go; echo; read x; exec yes"]) for _ in range(130)
    ]
    for each in stalled:
        each.read_until(b"\n")
    kill(client, gate)
    gate.wait()
    counts = [None]

    def is_still():
        counts.append(system(guest, "sleep 3; cat $(sed 's|.*|/proc/&/io|' user/cgroup.procs)"))
        return counts[-1] == counts[-2]

    wait_until(is_still, "every process to be held up", 100)
    daemon = number(guest, "awk '/VmHWM/ { print $2 }' /proc/$PPID/status") * 1024
    sockets = number(guest, "awk '/^TCP:/ { print $NF }' /proc/net/sockstat") * 4096
    # The processes' own share of the kernel's memory, and what is in their pipes.
    workload = statistic(guest, "user", "kernel")
    disk = free - number(guest, "df -k /var/tmp | awk 'END { print $4 }'") * 1024
    print(f"daemon {daemon}, sockets {sockets}, workload {workload}, disk {disk} of {free}")
    assert daemon + sockets <= BUDGET + 4 * MIB
    assert workload <= 130 * 160 * 1024
    assert 0 < disk <= free // 10 + MIB
    assert number(guest, "sed -n 's/^oom_kill //p' /proc/vmstat") == 0
    assert len(listed(client)) == 130
    assert client.run("echo served").stdout == b"served\n"
    for each in stalled[0], stalled[-1]:
        kill(client, each)
        assert len(each.wait().stdout) == 1 + 2 * each.stdout.count(b"y\n") > 1


def test_a_frozen_root_holds_up_only_the_stalled_clients_processes(guest, client):
    size = 8 * MIB
    command = ["sh", "-c", f"read x; exec head -c {size} /dev/zero"]
    earlier, *stalled = (client.start(command) for _ in range(5))
    send(client, earlier, b"\n")
    wait_for_end(client, earlier)
    assert count_output_files(guest) == 1

    assert client.post("/fsfreeze").status == 204
    for each in stalled:
        send(client, each, b"\n")
    blocked = "cat /proc/$PPID/task/*/status | grep -c '^State:.D' || :"
    # Twice, since a thread can also be in that state for a moment.
    wait_until(lambda: all(number(guest, blocked) for _ in range(2)), "a write to be stuck", 60)
    assert client.run("sleep 1; echo other").stdout == b"other\n"
    assert number(guest, blocked) == 1
    assert client.download("/etc/passwd").status == 200
    assert len(earlier.wait().stdout) == len(stalled[0].wait().stdout) == size
    kill(client, stalled[1])
    wait_for_end(client, stalled[1])

    assert client.post("/fsthaw").status == 204
    wait_for_end(client, stalled[2])
    assert len(stalled[2].wait().stdout) == size
