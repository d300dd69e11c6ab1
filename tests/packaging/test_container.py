"""envd as a container's first process."""

import os
import signal
from pathlib import Path

import pytest

from api.upgrade.helpers import answers
from support import paths
from support.client import Client
from support.waiting import wait_until

CONTAINER = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
UNPRIVILEGED = ["setpriv", "--bounding-set=-sys_admin,-net_admin,-sys_nice,-sys_resource"]

pytestmark = pytest.mark.release_only  # LeakSanitizer cannot inspect a first process.


@pytest.fixture
def defaults():
    """What /etc/default/envd holds."""
    return ""


@pytest.fixture
def container(start_daemon, sandbox, defaults):
    """Its process is unshare, which passes on the status of its one child."""
    sandbox.write("/etc/default/envd", defaults)
    container = start_daemon("-env", "B=line", wrapper=[*CONTAINER, *UNPRIVILEGED])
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


@pytest.mark.parametrize(
    "defaults",
    [
        """PATH=/opt:/usr/bin\nENVD_FLAGS="-env 'A=a b' -env B=file"\n""",
        """\ufeff# It's\r\nexport PATH=/opt:/usr/bin\r\nENVD_FLAGS='-env "A=a b"' # it's\r\n""",
        """; x\n PATH = /opt:/usr/bin \nENVD_FLAGS=-x\nENVD_FLAGS="-env \\\n  \\"A=a b\\"\"""",
        """[ -f 'x ] && y\nPATH=/opt:/usr/bin\nENVD_FLAGS=-env "'A=a b'"\n""",
    ],
    ids=["plain", "windows", "systemd", "unquoted"],
)
def test_init_reads_the_defaults_file(container):
    assert container.client.run('echo "$A|$B|$PATH"').stdout == b"a b|line|/opt:/usr/bin\n"


def test_a_restart_reads_the_defaults_file_again(container, sandbox):
    sandbox.write("/etc/default/envd", "ENVD_FLAGS=-port=5001")
    (init,) = container.children()
    os.kill(int(Path(f"/proc/{init}/task/{init}/children").read_text()), signal.SIGKILL)
    wait_until(lambda: answers(Client(port=5001)), "the new daemon")


@pytest.mark.parametrize(
    ("defaults", "status", "cause"),
    [
        ("ENVD_FLAGS=-token-file=/missing", 1, "cannot open '/missing'"),
        ('ENVD_FLAGS="-token-file=/missing', 2, "has a quote that is not closed"),
    ],
)
def test_a_daemon_that_cannot_start_ends_the_container(
    start_daemon, sandbox, defaults, status, cause
):
    sandbox.write("/etc/default/envd", defaults)
    container = start_daemon(wrapper=[*CONTAINER, *UNPRIVILEGED], wait=False)
    assert container.wait() == status
    assert cause in container.output
    assert container.output.endswith("the daemon cannot start; giving up\n")


def test_openrcs_script_reads_a_defaults_file_from_windows(sandbox):
    sandbox.write("/etc/default/envd", '\ufeffENVD_FLAGS="-isnotfc"\r\n')
    sandbox.install(paths.REPOSITORY / "rootfs/envd.openrc", "/tmp/script")
    script = '. /tmp/script; echo "$command_args"; printenv ENVD_FLAGS'
    assert sandbox.sh(["sh", "-c", script]) == "-isnotfc\n-isnotfc\n"
