"""Fixtures for rootfs/boot. Most tests share one, whose sandboxes are removed after each."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from rootfs.envd_boot import qemu

from local.server import BUSYBOX, Server
from sdk.conftest import (  # noqa: F401 (pytest finds hooks and fixtures by name)
    e2b,
    pytest_generate_tests,
    pytest_pyfunc_call,
    python_sdk_workers,
)
from support import paths
from support.javascript import Node
from support.network import Network
from support.python_sdk import Scenario

# It is slow to start, as real services are.
SERVICE = (
    "for i in $(seq 100000); do :; done; echo $$ >/tmp/index.html; "
    "exec httpd -f -p 127.0.0.1:8000 -h /tmp"
)


@pytest.fixture
def scratch():
    with tempfile.TemporaryDirectory(prefix="envd-local-", dir=paths.SCRATCH) as directory:
        yield Path(directory)


@pytest.fixture(scope="session")
def shared():
    """Its templates are the image that ENVD_TEST_IMAGE names, and site, which has a service."""
    with contextlib.ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="envd-local-", dir=paths.SCRATCH)
        directory = Path(stack.enter_context(scratch))
        site, tar = directory / "site.ext4", BUSYBOX.with_name(f"busybox-{qemu.NATIVE}.tar")
        bake = [paths.REPOSITORY / "rootfs/bake", tar, "--ext4", site, "--start", SERVICE]
        subprocess.run(bake, check=True)
        first = BUSYBOX.with_stem(os.environ.get("ENVD_TEST_IMAGE", "busybox"))
        # As make run starts it.
        options = ["--keep-first", "--publish=49983", "--max-sandboxes=10"]
        network = stack.enter_context(contextlib.closing(Network()))
        with network.entered():
            server = stack.enter_context(Server(directory, first, site, *options))
        yield server, network


@pytest.fixture
def server(shared):
    server, network = shared
    with network.entered():
        yield server
        for each in server.api("GET", "/v2/sandboxes").json():
            if each["sandboxID"] != server.first_id:
                server.api("DELETE", f"/sandboxes/{each['sandboxID']}")
        for each in server.api("GET", "/snapshots").json():
            server.api("DELETE", f"/templates/{each['snapshotID']}")
    print(server.log)


@pytest.fixture
def sbx(request, sdk, python_sdk_workers, server, shared):  # noqa: F811
    """As in tests/sdk, but a sandbox with a machine of its own."""
    file, function = str(request.path), request.function.__name__
    return lambda arguments: python_sdk_workers.run(
        Scenario(sdk, file, function, arguments, server.environment, shared[1].path)
    )


@pytest.fixture
def node(server, tmp_path):
    return Node(tmp_path, server.environment)
