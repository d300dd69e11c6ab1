"""The client among busybox's programs."""

import pytest

from guest.restarts import daemon_pid


@pytest.mark.heavy
def test_pidof_finds_the_daemon_alone(guest):
    alone = daemon_pid(guest)
    client = guest.client.start("envd exec -- sh -c 'echo up; exec sleep 99'")
    client.read_until(b"up")
    assert daemon_pid(guest) == alone
    client.close()
