"""A new Debian 12 with a clone of the last commit, as the root of a Sandbox."""

import contextlib
import shutil
import subprocess
from pathlib import Path

from rootfs.envd_boot.qemu import NATIVE

from manual.terminal import CHECKOUT
from support import linux, paths, throwaway_root
from support.sandbox import Sandbox

# What the machine needs to reach its package archives.
BORROWED = ["etc/resolv.conf", "etc/ssl/certs/ca-certificates.crt"]
FILES = {
    "etc/apt/apt.conf.d/yes": 'APT::Get::Assume-Yes "true";\n',
    "etc/pip.conf": "[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n",
    "etc/sudoers.d/user": 'Defaults env_keep += "PYTEST_FLAGS"\nuser ALL=(ALL) NOPASSWD: ALL\n',
    "usr/sbin/policy-rc.d": "#!/bin/sh\nexit 101\n",  # No package starts its server.
}


class _MachinesNetwork:
    entered = contextlib.nullcontext


def bootstrap(root, *packages):
    subprocess.run([paths.REPOSITORY / "rootfs/make-debian", NATIVE, root, *packages], check=True)
    for name in BORROWED:
        shutil.copy(Path("/", name), root / name)
    for name, text in FILES.items():
        (root / name).write_text(text)
    (root / "usr/sbin/policy-rc.d").chmod(0o755)


class Debian:
    def __init__(self, root):
        self.root = root
        bootstrap(root, "git", "make", "mount")
        clone = ["git", "clone", "--quiet", paths.REPOSITORY.as_uri(), f"{root}{CHECKOUT}"]
        subprocess.run(clone, check=True)
        with self.booted() as sandbox:
            sandbox.sh("useradd --uid 1000 user; chown -R user: /home/user; apt-get -qq update")

    def booted(self, network=None):
        """Without a Network it is on the machine's, to install things: let nothing listen there."""
        return contextlib.closing(Sandbox(network or _MachinesNetwork(), self._enter))

    def _enter(self, _scratch):
        linux.mount("", "/", flags=linux.MS_REC | linux.MS_PRIVATE)
        linux.bind(self.root, self.root, writable=True)
        throwaway_root.mount_system_directories(self.root)
        linux.pivot_root(self.root)
