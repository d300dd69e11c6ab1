"""envd-bake and envd-boot, installed in a minimal Debian 12. make test-tools runs these."""

import contextlib
import os
import shutil
import subprocess
import sys

import pytest
from rootfs.envd_boot.qemu import NATIVE

from local.server import read_variables
from support import paths
from support.images import write_layout, write_tar
from support.network import Network
from support.waiting import wait_until

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1800)]

FILES = 30_000
COUNT = "import glob, sys; print(sys.executable, len(glob.glob('node_modules/*/*')))"
PROGRAM = f"""
from e2b import Sandbox
sandbox = Sandbox.create("app")
sandbox.files.write("count.py", {COUNT!r})
print(sandbox.commands.run("id -un; python3 ~/count.py", timeout=600).stdout, end="")
"""


class Debian:
    """The machine's network reaches its packages. Everything else is its own."""

    def __init__(self, root):
        self.root = root
        sources = subprocess.check_output([paths.REPOSITORY / "third_party/apt", NATIVE, "sources"])
        bootstrap = ["mmdebstrap", "--variant=apt", "bookworm", root, "-"]
        subprocess.run(bootstrap, input=sources, check=True)
        self.sh("apt-get -qq update; useradd --create-home --uid 1000 developer")

    def command(self, script, uid=0):
        namespaces = ["unshare", "--pid", "--kill-child", f"--root={self.root}", "--mount-proc"]
        identity = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "--reset-env"]
        shell = ["env", "DEBIAN_FRONTEND=noninteractive", "sh", "-ec", f"cd; {script}"]
        return [*namespaces, *identity, *shell]

    def sh(self, script, uid=0):
        return subprocess.check_output(self.command(script, uid), text=True)


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    """An OCI image with Python, and a large tree of small files."""
    directory = tmp_path_factory.mktemp("image")
    base = [paths.REPOSITORY / "rootfs/make-debian", NATIVE, directory / "base.tar", "python3"]
    subprocess.run(base, check=True)
    files = [{"name": f"app/node_modules/{n // 10}/{n}.js", "content": b";"} for n in range(FILES)]
    layers = [directory / "base.tar", write_tar(directory / "app.tar", *files)]
    write_layout(
        f"{directory}/oci:latest", layers, "--config.workingdir=/app", "--config.user=user"
    )
    return directory / "oci"


@pytest.fixture
def debian(tmp_path):
    yield Debian(tmp_path / "debian")
    shutil.rmtree(tmp_path / "debian")


def bake_boot_and_run(debian, layout):
    """As an ordinary user, with no network."""
    shutil.copytree(layout, debian.root / "home/developer/oci")
    debian.sh("chown -R developer /home/developer")
    with contextlib.closing(Network()) as network, network.entered():
        baking = debian.sh("fakeroot envd-bake oci --ext4 app.ext4", uid=1000)
        assert baking.endswith("baked: envd is init\n")
        file = debian.root / "home/developer/sandbox.env"
        command = debian.command("envd-boot app.ext4 --env-file sandbox.env", uid=1000)
        with subprocess.Popen(command) as boot:
            try:
                wait_until(lambda: file.exists() or boot.poll() is not None, "envd-boot", 600)
                variables = read_variables(file) | {"PYTHONPATH": paths.PYTHON_SDKS / "latest"}
                output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=variables)
            finally:
                boot.kill()
    assert output.decode() == f"user\n/usr/bin/python3 {FILES}\n"


def test_the_packages(debian, layout):
    for name in "envd", "envd-tools":
        packages = (paths.REPOSITORY / "build/dist").glob(f"{name}_*_{NATIVE}.deb")
        shutil.copy(max(packages, key=os.path.getmtime), debian.root / "tmp")
    debian.sh("apt-get -qq install --no-install-recommends /tmp/*.deb")
    assert debian.sh("command -v cc || command -v make || dpkg --verify envd envd-tools") == ""
    for tool in "bake", "boot":
        assert f"ENVD-{tool.upper()} 1" in debian.sh(f"zcat /usr/share/man/man1/envd-{tool}.1.gz")

    bake_boot_and_run(debian, layout)

    debian.sh("envd-bake --help; envd-boot --help; apt-get -qq purge envd envd-tools")
    assert debian.sh("find /etc /usr -name '*envd*'") == ""


def test_make_install_from_a_clone(debian, layout):
    origin = ["git", "clone", "--quiet", "--bare", paths.REPOSITORY.as_uri()]
    subprocess.run([*origin, debian.root / "srv/envd.git"], check=True)
    debian.sh("""
        apt-get -qq install --no-install-recommends git
        git clone --quiet file:///srv/envd.git
        (cd envd; scripts/setup --build; make install)
        rm -r envd .cache /srv/envd.git
    """)
    bake_boot_and_run(debian, layout)
