"""Fixtures for tests in a real guest. docs/testing.md is the manual."""

import contextlib

import pytest

from guest.machine import Guest, Setup
from support import paths
from support.network import Network


def _check_is_current(setup):
    binary = paths.BINARIES["release"]
    if not setup.disk.exists() or setup.disk.stat().st_mtime < binary.stat().st_mtime:
        disk = setup.disk.relative_to(paths.REPOSITORY)
        pytest.fail(f"run make guest {disk} first", pytrace=False)
    return setup


@pytest.fixture(scope="session")
def fresh_snapshot():
    """fresh_snapshot(image) is of a guest that has just booted. Each image boots only once."""
    snapshots = {}
    with contextlib.ExitStack() as stack:

        def get(image):
            if image not in snapshots:
                guest = stack.enter_context(contextlib.closing(Guest()))
                with contextlib.closing(Network()) as network, network.entered():
                    snapshots[image] = guest.boot(_check_is_current(Setup(image))).snapshot()
                guest.kill()
            return snapshots[image]

        yield get


@pytest.fixture
def machine(network):
    """A Guest that has not been started. pytest shows its console if the test fails."""
    with contextlib.closing(Guest()) as guest:
        yield guest
        print(guest.console)


@pytest.fixture
def image():
    """Parametrize this to run a test on other images."""
    return "busybox"


@pytest.fixture
def guest(machine, fresh_snapshot, image):
    """A running guest whose daemon has -isnotfc, uses cgroups, and has had no /init."""
    return machine.restore(fresh_snapshot(image))


@pytest.fixture
def boot_guest(machine):
    """boot_guest(*flags, **setup) boots afresh, which is slower than the guest fixture."""
    return lambda *flags, **setup: machine.boot(_check_is_current(Setup(flags=flags, **setup)))
