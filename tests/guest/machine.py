"""A virtual machine that boots a baked image. It can reach nothing outside itself."""

import datetime
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from rootfs.envd_boot import qemu

from support import paths
from support.client import DEFAULT_PORT, Client
from support.flags import confined_flags
from support.waiting import wait_until

BOOT_TIMEOUT = 600
WITH_SERVICE_MANAGER = ("debian", "openrc")


@dataclass(frozen=True)
class Setup:
    """What to boot. files maps a path in the image to its content, as text or bytes."""

    image: str = "busybox"
    flags: tuple = ()
    files: dict = field(default_factory=dict)
    cpus: int = 1
    memory_mib: int = 256
    pluggable_mib: int = 0

    @property
    def arch(self):
        """An image for another architecture has that as its suffix, as in busybox-arm64."""
        return self.image.partition("-")[2] or qemu.NATIVE

    @property
    def disk(self):
        return paths.REPOSITORY / f"build/rootfs/{self.image}.ext4"

    @property
    def daemon_flags(self):
        flags = confined_flags(["-seccomp-trap", *map(str, self.flags)])
        flags.remove("-no-cgroups")  # A guest's cgroups are its own.
        return flags


@dataclass(frozen=True)
class Snapshot:
    setup: Setup
    directory: Path
    token: str | None


class Guest:
    """Its daemon answers on the usual port of this network's loopback, so one runs at a time."""

    def __init__(self):
        self.client = Client()
        self._scratch = tempfile.TemporaryDirectory(prefix="envd-guest-", dir=paths.SCRATCH)
        self._directory = Path(self._scratch.name)
        self.disk = self._directory / "disk"
        (self._directory / "console").touch()
        self._setup = None
        self._qemu = None
        self._ports = [DEFAULT_PORT]

    def boot(self, setup):
        """Starts from a copy of the image, and waits until the daemon answers."""
        self.kill()
        _copy(setup.disk, self.disk)
        self._setup = setup
        self.client.token = None
        self._start()
        self.wait_until_serving()
        return self

    def restore(self, snapshot):
        """Replaces whatever is running. The clock is as far behind as the snapshot is old."""
        self.kill()
        _copy(snapshot.directory / "disk", self.disk)
        self._setup = snapshot.setup
        self.client.token = snapshot.token
        self._start(snapshot.directory / "memory")
        self.resume()
        self.wait_until_serving()
        return self

    def pause(self):
        self.qmp("stop")

    def resume(self):
        self._qemu.resume()

    def snapshot(self):
        """Saves memory and disk, and leaves the guest paused. It lasts until close()."""
        directory = Path(tempfile.mkdtemp(dir=self._directory))
        self._qemu.save(directory / "memory")
        _copy(self.disk, directory / "disk")
        return Snapshot(self._setup, directory, self.client.token)

    def forward(self, port):
        """Makes a port of this network's loopback lead to the same port of the guest's eth0."""
        self._qemu.forward(port, port)
        self._ports.append(port)

    def sh(self, command, **options):
        """Runs a command that must succeed through the daemon, as root, and returns its output."""
        process = self.client.using(user="root").run(command, **options)
        assert process.exit_code == 0, f"{command!r}: {process.end} {process.stderr}"
        return process.stdout.decode()

    def qmp(self, name, **arguments):
        return self._qemu.execute(name, **arguments)

    def wait_until_serving(self):
        wait_until(self._is_serving, "the guest's daemon to answer /health", BOOT_TIMEOUT)

    def wait_until_off(self):
        self._qemu.process.wait(60)

    @property
    def console(self):
        return (self._directory / "console").read_text(errors="replace")

    def kill(self):
        if self._qemu:
            self._qemu.close()
            self._qemu = None

    def close(self):
        self.kill()
        self._scratch.cleanup()

    def _is_serving(self):
        assert self._qemu.process.poll() is None, f"the guest has ended:\n{self.console}"
        try:
            return self.client.using(timeout=0.5).get("/health").status == 204
        except OSError:
            return False

    def _start(self, memory=None):
        setup = self._setup
        flags = " ".join(setup.daemon_flags)
        # Where envd is init, its flags are the kernel's last arguments, and it must remount /.
        files, kernel_arguments = setup.files, f"ro -- {flags}"
        if setup.image in WITH_SERVICE_MANAGER:
            files, kernel_arguments = {"/etc/default/envd": f'ENVD_FLAGS="{flags}"\n', **files}, ""
        machine = qemu.Machine(
            self.disk,
            qemu.best_accelerator(setup.arch),
            ports={port: port for port in self._ports},
            files=files,
            kernel_arguments=kernel_arguments,
            arch=setup.arch,
            cpus=setup.cpus,
            memory_mib=setup.memory_mib,
            pluggable_mib=setup.pluggable_mib,
        )
        command = machine.command() if memory else machine.boot_command(self._directory)
        self._qemu = qemu.Qemu(command, self._directory / "console", memory)


def now():
    """The time, as the host writes it in /init."""
    return datetime.datetime.now(datetime.UTC).isoformat()


def _copy(source, destination):
    subprocess.run(["cp", "--sparse=always", "--reflink=auto", source, destination], check=True)
