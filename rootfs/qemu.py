"""A virtual machine that boots a baked disk: its command line, its QEMU process and its monitor."""

import contextlib
import functools
import io
import json
import os
import platform
import re
import socket
import subprocess
import tarfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[1]
NATIVE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
PROGRAMS = {"amd64": "qemu-system-x86_64", "arm64": "qemu-system-aarch64"}
KVM_PROBE_SECONDS = 4
ONLINE_PLUGGED_MEMORY = "memhp_default_state=online memory_hotplug.online_policy=auto-movable"

# initramfs-init knows these too.
GUEST_ADDRESS = "169.254.0.21"
HOST_ADDRESS = "169.254.0.22"
NAME_SERVER = "169.254.0.3"
ADDED_FLAGS = "/etc/envd/added-flags"  # A file of this name is appended to the image's own flags.


def kernel_directory(arch: str) -> Path:
    return REPOSITORY / "build/guest" / arch


def forwarding_rule(host_port: int, guest_port: int) -> str:
    return f"tcp:127.0.0.1:{host_port}-{GUEST_ADDRESS}:{guest_port}"


def bare_command(
    arch: str, accelerator: str, kernel_arguments: str, has_pci: bool = False
) -> list[str]:
    """A machine with no disk or network yet, which ends when its kernel reboots or panics."""
    if arch == "amd64":
        megahertz = re.search(r"cpu MHz\s*: (\d+)", Path("/proc/cpuinfo").read_text())
        assert megahertz
        # Without a clock and the counter's rate, microvm hangs while it calibrates.
        machine, cpu = "pc" if has_pci else "microvm,rtc=on", "qemu64"
        console = f"console=ttyS0 reboot=t tsc=reliable tsc_early_khz={megahertz[1]}000"
    else:
        machine, cpu = "virt", "cortex-a72"
        console = "console=ttyAMA0"
    return [
        *(PROGRAMS[arch], "-machine", machine),
        *("-accel", accelerator, "-cpu", "host" if accelerator == "kvm" else cpu),
        *("-nodefaults", "-display", "none", "-no-reboot"),
        *("-kernel", str(kernel_directory(arch) / "vmlinuz")),
        *("-append", f"{console} quiet panic=-1 net.ifnames=0 {kernel_arguments}"),
    ]


@functools.cache
def accelerator(arch: str) -> str:
    """KVM if a kernel really runs under it: some nested machines have a /dev/kvm that hangs."""
    if arch != NATIVE or not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "tcg"
    try:
        # With no root to mount, the kernel soon panics.
        probe = bare_command(arch, "kvm", "")
        subprocess.run(probe, capture_output=True, check=True, timeout=KVM_PROBE_SECONDS)
    except subprocess.SubprocessError:
        return "tcg"
    return "kvm"


@dataclass(frozen=True)
class Machine:
    disk: Path
    ports: Mapping[int, int]  # From this machine's loopback to the guest's eth0.
    files: Mapping[str, str | bytes]  # Added to the disk at boot. Scripts and ELF are executable.
    secret_files: Collection[str] = ()  # Those of them that only root may read.
    kernel_arguments: str = ""
    arch: str = NATIVE
    cpus: int = 1
    memory_mib: int = 256
    pluggable_mib: int = 0  # Through the virtio-mem device "plug", which needs PCI.
    keeps_writes: bool = True
    has_network: bool = False

    def command(self, scratch: Path) -> list[str]:
        network = f"user,id=net,restrict={'off' if self.has_network else 'on'},ipv6=off"
        network += f",net=169.254.0.0/24,host={HOST_ADDRESS},dns={NAME_SERVER}"
        network += ",dhcpstart=169.254.0.100"
        network += "".join(f",hostfwd={forwarding_rule(*pair)}" for pair in self.ports.items())
        disk = str(self.disk.absolute()).replace(",", ",,")
        drive = f"id=root,file={disk},format=raw,if=none,cache=unsafe"
        bus, memory, arguments = "device", [str(self.memory_mib)], self.kernel_arguments
        if self.pluggable_mib:
            bus, arguments = "pci", f"{ONLINE_PLUGGED_MEMORY} {arguments}"
            memory = [
                f"{self.memory_mib}M,maxmem={self.memory_mib + self.pluggable_mib}M",
                *("-object", f"memory-backend-ram,id=spare,size={self.pluggable_mib}M"),
                *("-device", "virtio-mem-pci,id=plug,memdev=spare"),
            ]
        return [
            *bare_command(self.arch, accelerator(self.arch), arguments, bus == "pci"),
            *("-smp", str(self.cpus), "-m", *memory),
            *("-initrd", str(self._write_initramfs(scratch))),
            *("-drive", drive if self.keeps_writes else f"{drive},snapshot=on"),
            *("-device", f"virtio-blk-{bus},drive=root"),
            *("-netdev", network, "-device", f"virtio-net-{bus},netdev=net"),
        ]

    def _write_initramfs(self, scratch: Path) -> Path:
        with tarfile.open(scratch / "files.tar", "w") as tar:
            for path, content in self.files.items():
                data = content.encode() if isinstance(content, str) else content
                member = tarfile.TarInfo(path.lstrip("/"))
                member.size = len(data)
                member.mode = 0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644
                if path in self.secret_files:
                    member.mode = 0o600
                tar.addfile(member, io.BytesIO(data))
        cpio = ["cpio", "--quiet", "--create", "--format=newc"]
        addition = subprocess.check_output(cpio, input=b"files.tar\n", cwd=scratch)
        initramfs = scratch / "initramfs"
        initramfs.write_bytes((kernel_directory(self.arch) / "initramfs").read_bytes() + addition)
        return initramfs


class Qemu:
    def __init__(self, arguments: list[str], log: Path) -> None:
        self.log = log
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
            error.add_note(log.read_text(errors="replace"))
            raise

    def execute(self, name: str, **arguments: Any) -> Any:
        """Runs a QMP command, and returns its result."""
        print(json.dumps({"execute": name, "arguments": arguments}), file=self._monitor, flush=True)
        for line in self._monitor:
            message = json.loads(line)
            if "error" in message:
                raise RuntimeError(f"QEMU refused {name}: {message['error']['desc']}")
            if "return" in message:
                return message["return"]
        raise RuntimeError(f"QEMU ended during {name}")

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        with contextlib.suppress(OSError):
            self._monitor.close()
