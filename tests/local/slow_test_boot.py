"""What needs the Debian image."""

import pytest

from local.server import BUSYBOX, Server

pytestmark = pytest.mark.heavy


def test_another_init_is_passed_over(network, scratch):
    with Server(scratch, BUSYBOX.with_stem("debian"), "--init=/usr/bin/envd") as server:
        assert server.create()[1].run("cat /proc/1/comm").stdout == b"init\n"
