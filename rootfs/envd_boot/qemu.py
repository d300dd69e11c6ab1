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
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

TOOLS = Path(__file__).resolve().parents[1]  # rootfs/, or where that is installed.
NATIVE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
PROGRAMS = {"amd64": "qemu-system-x86_64", "arm64": "qemu-system-aarch64"}
KVM_PROBE_SECONDS = 4
POLL_SECONDS = 0.002
ONLINE_PLUGGED_MEMORY = "memhp_default_state=online memory_hotplug.online_policy=auto-movable"

# initramfs-init knows these too.
GUEST_ADDRESS = "169.254.0.21"
HOST_ADDRESS = "169.254.0.22"
NAME_SERVER = "169.254.0.3"
ADDED_FLAGS = "/etc/envd/added-flags"  # A file of this name is appended to the image's own flags.


def kernel_directory(arch: str) -> Path:
    """An installed copy has the kernel beside it, and a checkout builds it."""
    installed = TOOLS / "guest"
    return installed if installed.exists() else TOOLS.parent / "build/guest" / arch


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
        machine, cpu = "pc" if has_pci else "microvm,rtc=on", "qemu64,+rdrand"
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


def dying_with_this_thread(command: Sequence[str]) -> list[str]:
    """The shell covers a parent that dies before setpriv has asked for the signal."""
    check = '[ $PPID = "$0" ] && exec "$@"'
    return ["setpriv", "--pdeathsig=KILL", "sh", "-c", check, str(os.getpid()), *command]


@functools.cache
def best_accelerator(arch: str) -> str:
    """KVM if a kernel really runs under it: some nested machines have a /dev/kvm that hangs."""
    if arch != NATIVE or not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "tcg"
    try:
        # With no root to mount, the kernel soon panics.
        probe = dying_with_this_thread(bare_command(arch, "kvm", ""))
        subprocess.run(probe, capture_output=True, check=True, timeout=KVM_PROBE_SECONDS)
    except subprocess.SubprocessError:
        return "tcg"
    return "kvm"


@dataclass(frozen=True)
class Machine:
    disk: Path
    accelerator: str
    disk_format: str = "raw"
    # From this machine's loopback to the guest's eth0.
    ports: Mapping[int, int] = field(default_factory=dict)
    # Added to the disk at boot. Scripts and ELF are executable.
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    secret_files: Collection[str] = ()  # Those of them that only root may read.
    kernel_arguments: str = ""
    arch: str = NATIVE
    cpus: int = 1
    memory_mib: int = 256
    pluggable_mib: int = 0  # Through the virtio-mem device "plug", which needs PCI.
    has_network: bool = False

    def boot_command(self, scratch: Path) -> list[str]:
        return [*self.command(), "-initrd", str(self._write_initramfs(scratch))]

    def command(self) -> list[str]:
        """Enough to load saved memory into, so users' saved machines depend on these devices."""
        network = f"user,id=net,restrict={'off' if self.has_network else 'on'},ipv6=off"
        network += f",net=169.254.0.0/24,host={HOST_ADDRESS},dns={NAME_SERVER}"
        network += ",dhcpstart=169.254.0.100"
        network += "".join(f",hostfwd={forwarding_rule(*pair)}" for pair in self.ports.items())
        disk = str(self.disk.absolute()).replace(",", ",,")
        # Unless it reports errors, QEMU stops the guest when this machine's disk is full.
        drive = f"id=root,file={disk},format={self.disk_format},if=none,cache=unsafe,werror=report"
        bus, memory, arguments = "device", [str(self.memory_mib)], self.kernel_arguments
        if self.pluggable_mib:
            bus, arguments = "pci", f"{ONLINE_PLUGGED_MEMORY} {arguments}"
            memory = [
                f"{self.memory_mib}M,maxmem={self.memory_mib + self.pluggable_mib}M",
                *("-object", f"memory-backend-ram,id=spare,size={self.pluggable_mib}M"),
                *("-device", "virtio-mem-pci,id=plug,memdev=spare"),
            ]
        accelerator = self.accelerator
        if accelerator == "tcg" and self.cpus > 1:
            # With a thread for each CPU, QEMU 7.2 can miss the kernel's changes to its own code,
            # and the guest then spins on a breakpoint that has gone.
            accelerator += ",thread=single"
        return [
            *bare_command(self.arch, accelerator, arguments, bus == "pci"),
            *("-smp", str(self.cpus), "-m", *memory),
            *("-drive", drive, "-device", f"virtio-blk-{bus},drive=root"),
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


class QemuError(OSError):
    pass


class Qemu:
    """A running QEMU, which any thread may use. It dies with the thread that started it."""

    def __init__(self, command: Sequence[str], log: Path, memory: Path | None = None) -> None:
        """Given saved memory, it loads that instead of booting: call resume() next."""
        self._lock = threading.Lock()
        self._has_greeted = False
        self._socket, theirs = socket.socketpair()
        self._replies = self._socket.makefile("rb")
        monitor = ["-chardev", f"socket,id=qmp,fd={theirs.fileno()}", "-mon", "qmp,mode=control"]
        command = dying_with_this_thread([*command, *monitor, "-serial", "stdio"])
        with theirs, open(log, "ab") as output, open(memory or os.devnull, "rb") as saved:
            self.process = subprocess.Popen(
                [*command, "-incoming", f"fd:{saved.fileno()}"] if memory else command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno(), saved.fileno()],
                process_group=0,  # Ctrl-C is for the parent, which may want to save it.
            )

    def execute(self, name: str, descriptors: Sequence[int] = (), /, **arguments: Any) -> Any:
        """Runs a QMP command, and returns its result."""
        with self._lock:
            if not self._has_greeted:
                self._exchange("qmp_capabilities", (), {})
                self._has_greeted = True
            return self._exchange(name, descriptors, arguments)

    def human(self, line: str) -> str:
        """Runs a command that only the human monitor has, and returns what it prints."""
        return str(self.execute("human-monitor-command", **{"command-line": line}))

    def forward(self, host_port: int, guest_port: int) -> None:
        if refusal := self.human(f"hostfwd_add {forwarding_rule(host_port, guest_port)}"):
            raise QemuError(refusal.strip())

    @contextlib.contextmanager
    def briefly_forwarded(self, guest_port: int) -> Iterator[int]:
        """Gives a free port of loopback. Connections that QEMU has accepted there outlast it."""
        while True:
            with socket.socket() as reservation:
                reservation.bind(("127.0.0.1", 0))
                reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                host_port = reservation.getsockname()[1]
                if not self.tcp_states(host_port):  # QEMU lists closed ones for a minute.
                    self.forward(host_port, guest_port)
                    break
        try:
            yield host_port
        finally:
            self.human(f"hostfwd_remove tcp:127.0.0.1:{host_port}")

    def tcp_states(self, host_port: int) -> list[str]:
        """Of the connections accepted at that port, on their way into the guest."""
        row = rf"TCP\[(?!HOST_FORWARD)(\w+)\] +\d+ +127\.0\.0\.1 +{host_port} "
        return re.findall(row, self.human("info usernet"))

    def save(self, memory: Path) -> None:
        """Stops the guest, and writes its memory. Its disk is then whole too, until resume()."""
        self.execute("stop")
        with open(memory, "wb") as file:
            self.execute("getfd", [file.fileno()], fdname="memory")
        self.execute("migrate-set-parameters", **{"max-bandwidth": 2**40})
        self.execute("migrate", uri="fd:memory")
        while (progress := self.execute("query-migrate"))["status"] != "completed":
            if progress["status"] == "failed":
                raise QemuError(progress.get("error-desc", "QEMU could not write the memory"))
            time.sleep(POLL_SECONDS)

    def resume(self) -> None:
        while self.execute("query-status")["status"] in ("inmigrate", "finish-migrate"):
            time.sleep(POLL_SECONDS)
        self.execute("cont")

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        with self._lock:
            self._replies.close()
            self._socket.close()

    def _exchange(self, name: str, descriptors: Sequence[int], arguments: dict[str, Any]) -> Any:
        request = json.dumps({"execute": name, "arguments": arguments}).encode()
        try:
            socket.send_fds(self._socket, [request], descriptors)
            replies = map(json.loads, self._replies)
            reply = next(each for each in replies if "return" in each or "error" in each)
        except (OSError, StopIteration, ValueError):
            raise QemuError("QEMU has ended") from None
        if "error" in reply:
            raise QemuError(f"QEMU refused {name}: {reply['error']['desc']}")
        return reply["return"]
