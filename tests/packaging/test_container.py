"""envd as a container's first process."""

import os
import signal

import pytest

from support.waiting import wait_until

CONTAINER = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
UNPRIVILEGED = ["setpriv", "--bounding-set=-sys_admin,-net_admin,-sys_nice,-sys_resource"]

pytestmark = pytest.mark.release_only  # LeakSanitizer cannot inspect a first process.


@pytest.fixture
def container(start_daemon):
    """Its process is unshare, which passes on the status of its one child."""
    container = start_daemon(wrapper=[*CONTAINER, *UNPRIVILEGED])
    yield container
    (init,) = container.children()
    os.kill(init, signal.SIGTERM)
    assert container.wait() == 0
    assert "cannot" not in container.output


def test_the_daemon_is_a_child_of_init(container):
    names = container.client.run("cat /proc/1/comm /proc/$PPID/comm; grep PPid /proc/$PPID/status")
    assert names.stdout == b"init\nenvd\nPPid:\t1\n"


def test_orphans_are_reaped(container):
    run = container.client.run
    orphan = int(run("sleep 1000 &>/dev/null & echo $!").stdout)
    assert run(f"kill {orphan}").exit_code == 0
    wait_until(lambda: run(f"test -e /proc/{orphan}").exit_code == 1, "the orphan to be reaped")
