"""Fixtures that stand in for the host."""

import pytest

from api.host.mocks import Collector, Metadata


@pytest.fixture
def metadata(network):
    with Metadata() as mock:
        yield mock


@pytest.fixture
def collector(network):
    with Collector() as mock:
        yield mock


@pytest.fixture
def iptables(sandbox):
    """Puts in a stand-in that fails if /tmp/refuse exists. Returns a function listing its calls."""
    script = '#!/bin/sh\necho "$*" >>/tmp/iptables\n[ "$5" = -I ] && [ ! -e /tmp/refuse ]\n'
    sandbox.write("/usr/local/sbin/iptables", script, mode=0o755)
    sandbox.write("/tmp/iptables", "")
    return lambda: sandbox.read("/tmp/iptables").decode().splitlines()


@pytest.fixture
def start_hosted(metadata, iptables, start_daemon):
    """Starts a daemon that believes it is in Firecracker."""
    return lambda *flags: start_daemon(f"-mmds-addr={metadata.address}", *flags)
