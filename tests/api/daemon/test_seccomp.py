"""Which threads have the system-call filter. tests/unit/seccomp_test.c tries what it refuses."""

import re
from pathlib import Path

import pytest

from api.upgrade.helpers import init_after_upgrade, upgrade

pytestmark = pytest.mark.release_only


def filter_count(status):
    return int(re.search(r"^Seccomp_filters:\s*(\d+)", status, re.MULTILINE)[1])


# The tests themselves may run under a container's filter.
INHERITED = filter_count(Path("/proc/self/status").read_text())


def filters_by_thread(daemon):
    """After a call that needs a worker, so that one is among the threads."""
    daemon.client.call("Stat", {"path": "/"})
    statuses = Path(f"/proc/{daemon.pid}/task").glob("*/status")
    return sorted(filter_count(status.read_text()) - INHERITED for status in statuses)


def assert_is_confined(daemon):
    spawner, *others = filters_by_thread(daemon)
    assert (spawner, set(others)) == (0, {1})
    assert len(others) >= 2
    status = daemon.client.run("cat /proc/self/status").stdout.decode()
    assert filter_count(status) == INHERITED
    assert daemon.client.using(user="user").run("sudo id -u").stdout == b"0\n"


@pytest.mark.daemon("-seccomp-trap=false")
def test_every_thread_but_the_spawner_is_filtered_before_and_after_an_upgrade(daemon, client):
    assert_is_confined(daemon)
    client.init()
    upgrade(client)
    init_after_upgrade(client)
    assert_is_confined(daemon)


@pytest.mark.daemon("-no-seccomp")
def test_the_filter_can_be_left_off(daemon):
    assert set(filters_by_thread(daemon)) == {0}
