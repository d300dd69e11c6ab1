"""A user's machine with `make run` going, inside a Sandbox."""

import contextlib
import subprocess

import pytest
from rootfs.envd_boot import qemu

from local.server import read_variables
from manual.terminal import CHECKOUT, Terminal
from support import paths
from support.client import Client
from support.network import Network
from support.sandbox import Sandbox

SOURCES = ["README.md", "docs", "envd", "proto", "rootfs", "scripts"]
BUILT = ["build/envd", "build/rootfs/busybox.ext4"]


def copy_in(sandbox, directory, names, destination):
    with subprocess.Popen(["tar", "-cSC", directory, *names], stdout=subprocess.PIPE) as tar:
        unpack = f'mkdir -p "{destination}" && tar -xC "{destination}"'
        assert sandbox.popen(unpack, "user", stdin=tar.stdout).wait() == 0
    assert tar.returncode == 0


@pytest.fixture(scope="session")
def make_run():
    """What the README's steps leave, put together without the network that they need."""
    with contextlib.ExitStack() as stack:
        network = stack.enter_context(contextlib.closing(Network()))
        sandbox = stack.enter_context(contextlib.closing(Sandbox(network)))
        copy_in(sandbox, paths.REPOSITORY, SOURCES + BUILT, CHECKOUT)
        # With its kernel beside it, as once installed, rootfs/boot asks nothing of apt or make.
        copy_in(sandbox, qemu.kernel_directory(qemu.NATIVE), ["."], f"{CHECKOUT}/rootfs/guest")
        sandbox.install(paths.REPOSITORY / "build/grpcurl", "/usr/local/bin/grpcurl")
        sandbox.sh(f"python3 -m venv --without-pip {CHECKOUT}/build/venv", user="user")
        packages = sandbox.sh(f"echo -n {CHECKOUT}/build/venv/lib/*/site-packages")
        copy_in(sandbox, paths.PYTHON_SDKS / "latest", ["."], packages)
        stack.enter_context(Terminal(sandbox)).serve("scripts/run", "In another terminal")
        yield sandbox, network


@pytest.fixture
def first_sandbox(make_run):
    """A Client of the sandbox that the examples use."""
    sandbox, network = make_run
    variables = read_variables(sandbox.path(f"{CHECKOUT}/build/sandbox.env"))
    with network.entered():
        yield Client(token=variables["ENVD_TOKEN"])
