"""One QEMU process, and its monitor."""

import contextlib
import functools
import json
import os
import platform
import re
import socket
import subprocess
from pathlib import Path

from support import paths

NATIVE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
KVM_PROBE_SECONDS = 4


def kernel_directory(arch):
    return paths.REPOSITORY / "build/guest" / arch


def command(arch, accelerator, kernel_arguments):
    """A machine with no disk or network yet, which ends when its kernel reboots or panics."""
    if arch == "amd64":
        megahertz = re.search(r"cpu MHz\s*: (\d+)", Path("/proc/cpuinfo").read_text())
        # Without a clock and the counter's rate, microvm hangs while it calibrates.
        machine, cpu = ["qemu-system-x86_64", "-machine", "microvm,rtc=on"], "qemu64"
        console = f"console=ttyS0 reboot=t tsc=reliable tsc_early_khz={megahertz[1]}000"
    else:
        machine, cpu = ["qemu-system-aarch64", "-machine", "virt"], "cortex-a72"
        console = "console=ttyAMA0"
    return [
        *machine,
        *("-accel", accelerator, "-cpu", "host" if accelerator == "kvm" else cpu),
        *("-nodefaults", "-display", "none", "-no-reboot"),
        *("-kernel", kernel_directory(arch) / "vmlinuz"),
        *("-append", f"{console} quiet panic=-1 net.ifnames=0 {kernel_arguments}"),
    ]


@functools.cache
def accelerator(arch):
    """KVM if a kernel really runs under it: some nested machines have a /dev/kvm that hangs."""
    if arch != NATIVE or not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "tcg"
    try:
        # With no root to mount, the kernel soon panics.
        probe = command(arch, "kvm", "")
        subprocess.run(probe, capture_output=True, check=True, timeout=KVM_PROBE_SECONDS)
    except subprocess.SubprocessError:
        return "tcg"
    return "kvm"


class Qemu:
    def __init__(self, arguments, log):
        ours, theirs = socket.socketpair()
        monitor = ["-chardev", f"socket,id=qmp,fd={theirs.fileno()}", "-mon", "qmp,mode=control"]
        with ours, theirs, open(log, "ab") as output:
            self.process = subprocess.Popen(
                [*arguments, *monitor, "-serial", "stdio"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
            )
            self._monitor = ours.makefile("rw")
        try:
            self.execute("qmp_capabilities")
        except BaseException as error:
            self.close()
            error.add_note(Path(log).read_text(errors="replace"))
            raise

    def execute(self, name, **arguments):
        """Runs a QMP command, and returns its result."""
        print(json.dumps({"execute": name, "arguments": arguments}), file=self._monitor, flush=True)
        for line in self._monitor:
            message = json.loads(line)
            if "error" in message:
                raise RuntimeError(f"QEMU refused {name}: {message['error']['desc']}")
            if "return" in message:
                return message["return"]
        raise RuntimeError(f"QEMU ended during {name}")

    def close(self):
        self.process.kill()
        self.process.wait()
        with contextlib.suppress(OSError):
            self._monitor.close()
