"""The examples that install or build things, in a new Debian 12. make test-manual runs these."""

import contextlib
import re
import tempfile
from pathlib import Path

import pytest

from manual.debian import Debian, bootstrap
from manual.pages import takes
from manual.terminal import CHECKOUT, Terminal
from support import paths
from support.client import Client
from support.network import Network
from support.waiting import wait_until

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(7200)]

READY = "export ENVD_SANDBOX_ID"
# What rootfs/boot installs at its first start, which --help does not reach.
PREPARE_BOOT = (
    """cd rootfs; python3 -c 'import runpy; runpy.run_path("boot")["prepare_checkout"]()'"""
)
# Podman takes Docker's commands, and can build with no engine and no network of its own.
DOCKER = """#!/bin/sh
exec sudo BUILDAH_ISOLATION=chroot podman --storage-driver=vfs --cgroup-manager=cgroupfs \\
    --events-backend=none "$@"
"""


@contextlib.contextmanager
def new_debian():
    with tempfile.TemporaryDirectory(prefix="envd-manual-", dir=paths.SCRATCH) as directory:
        yield Debian(Path(directory, "debian"))


@pytest.fixture(scope="module")
def debian():
    """The tests share it, as a user who goes from page to page would."""
    with new_debian() as debian:
        yield debian


@pytest.fixture
def online(debian):
    with debian.booted() as sandbox:
        yield sandbox


@pytest.fixture
def offline(debian):
    with contextlib.closing(Network()) as network, debian.booted(network) as sandbox:
        yield sandbox, network


@pytest.fixture(scope="module")
def docker(debian):
    """Debian with Python stands for the base images, so that no registry is needed."""
    bootstrap(debian.root / "srv/python", "python3-venv", "python-is-python3")
    with debian.booted() as sandbox:
        sandbox.write("/usr/local/bin/docker", DOCKER, mode=0o755)
        sandbox.sh("""set -e
            apt-get -qq install --no-install-recommends podman
            tar -cC /srv/python . | docker import - docker.io/library/python:3.12
            docker tag python:3.12 docker.io/library/{python:3.12-slim,debian:12-slim}
        """)
        sh(sandbox, "scripts/setup --build; make")


def run(sandbox, *examples, env=None):
    with Terminal(sandbox, env=env) as terminal:
        return "".join(terminal.run(block) for block in examples)


def sh(sandbox, commands):
    return sandbox.sh(f"set -e; cd {CHECKOUT}; {commands}", user="user")


@contextlib.contextmanager
def serving(sandbox, commands):
    """Gives the variables that envd-boot has printed, as commands."""
    with Terminal(sandbox) as terminal:
        terminal.serve(commands, READY, 1800)
        yield "".join(re.findall(r"export .*\n", terminal.output))


def wait_for_the_service(network):
    def lists_its_directory():
        with contextlib.suppress(OSError), network.entered():
            return "Directory listing" in Client(port=8000).get("/").text

    wait_until(lists_its_directory, "the service", 120)


@takes("README.md", start="make run", install="pip install", program="Sandbox.create")
def test_the_first_steps(online, offline, start, install, program):
    """make run both installs and listens, so it runs twice: online, and then offline."""
    assert "usage: boot" in run(online, start, env={"BOOT_FLAGS": "--help"})
    sh(online, PREPARE_BOOT)
    run(online, install)
    with Terminal(offline[0]) as terminal:
        terminal.serve(start.text, "In another terminal")
        run(offline[0], program)


@takes("docs/building.md", commands="scripts/setup --build")
def test_building(commands):
    with new_debian() as debian, debian.booted() as sandbox:
        run(sandbox, commands)
        sh(sandbox, "make check-binary")


@takes("docs/building.md", command="docker build")
def test_building_in_a_container(docker, online, command):
    run(online, command)
    sh(online, "sudo cmp build/docker/envd build/envd")


@takes("docs/templates.md", dockerfile="FROM", save="docker save", bake="envd-bake")
@takes("docs/templates.md", packages="make dist", install="sudo install")
@takes("docs/services.md", service="--start")
@takes("README.md", own_image="rootfs/bake")
def test_templates(
    docker, online, offline, dockerfile, save, bake, packages, install, service, own_image
):
    run(online, packages, install)
    sh(online, "cmp /usr/bin/envd /opt/envd/envd")
    online.write(f"{CHECKOUT}/Dockerfile", dockerfile.text)
    run(online, save)

    sandbox, network = offline
    for example in bake, service, own_image:
        with serving(sandbox, example.text) as variables:
            command = "build/envd exec -- bash -lc 'pwd; command -v cowsay'"
            assert sh(sandbox, variables + command) == "/app\n/opt/venv/bin/cowsay\n"
            if example is service:
                wait_for_the_service(network)


@takes("docs/containers.md", dockerfile="FROM")
def test_the_image_for_a_pod(docker, online, dockerfile):
    check = "RUN id user && test -x /usr/bin/envd && test -f /etc/profile.d/00-envd-path.sh\n"
    online.write("/tmp/Dockerfile", dockerfile.text + check)
    sh(online, "docker build -f /tmp/Dockerfile .")


@takes("README.md", everything="make test")
@takes("docs/testing.md", by_hand="scripts/sandbox")
@takes("docs/performance.md", bench="make bench")
def test_testing_and_measuring(online, everything, by_hand, bench):
    """Of make test's last step, which would run every suite again, it runs only this one."""
    output = run(online, everything, env={"PYTEST_FLAGS": "-k manual/"})
    assert re.search(r"^\d+ passed in ", output, re.MULTILINE)
    sh(online, "install -D build/envd path/to/envd")
    run(online, by_hand, bench)
