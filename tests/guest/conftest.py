"""Fixtures for tests in a real guest. tests/README.md lists them."""

import contextlib
import os

import pytest

from guest.machine import Guest, Setup
from sdk.conftest import (  # noqa: F401 (pytest finds hooks and fixtures by name)
    e2b,
    pytest_generate_tests,
    pytest_pyfunc_call,
    python_sdk_workers,
    sbx,
)
from support import paths
from support.control_plane import ControlPlane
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
                try:
                    with contextlib.closing(Network()) as network, network.entered():
                        snapshots[image] = guest.boot(_check_is_current(Setup(image))).snapshot()
                finally:
                    guest.kill()
                    print(guest.console)
            return snapshots[image]

        yield get


@pytest.fixture
def machine(network):
    """A Guest that has not been started. pytest shows its console if the test fails."""
    with contextlib.closing(Guest()) as guest:
        yield guest
        print(guest.console)


@pytest.fixture(params=os.environ.get("ENVD_TEST_IMAGES", "busybox").split())
def image(request):
    return request.param


@pytest.fixture
def guest(machine, fresh_snapshot, image):
    """A running guest whose daemon has -isnotfc, uses cgroups, and has had no /init."""
    return machine.restore(fresh_snapshot(image))


@pytest.fixture
def boot_guest(machine):
    """boot_guest(*flags, **setup) boots afresh, which is slower than the guest fixture."""
    return lambda *flags, **setup: machine.boot(_check_is_current(Setup(flags=flags, **setup)))


@pytest.fixture
def control_plane(guest):
    """Puts the guest behind the SDK of any test that takes sbx. tests/local has the life cycle."""
    with contextlib.closing(ControlPlane(guest.client)) as stand_in:
        yield stand_in
