"""The daemon under test, running in a Sandbox."""

import contextlib
import ctypes
import itertools
import os
import re
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from . import paths
from .client import DEFAULT_PORT, Client
from .flags import confined_flags
from .waiting import wait_until

# A trap shows a call that the filter lacks, where an errno could go unnoticed.
_BUILD_FLAGS = {"release": ["-seccomp-trap"], "asan": ["-no-seccomp"], None: []}
_SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=1",
    "UBSAN_OPTIONS": "print_stacktrace=1:halt_on_error=1",
}
_LIBC = ctypes.CDLL(None, use_errno=True)
_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")


def cpu_seconds(pid):
    """The processor time of all a process's threads, past and present."""
    return time.clock_gettime((~pid << 3) | 2)  # The clock that clock_getcpuclockid(3) names.


def _share_descriptors(thread, other):
    kcmp, files = {"x86_64": 312, "aarch64": 272}[os.uname().machine], 2
    order = _LIBC.syscall(kcmp, thread, other, files, 0, 0)
    if order < 0:
        raise OSError(ctypes.get_errno(), "cannot compare two threads' descriptor tables")
    return order == 0


class Daemon:
    """One build of the daemon, installed in a sandbox and ready to start().

    rlimits maps prlimit(1) names to a limit or a (soft, hard) pair. wrapper is a command that
    executes the daemon, such as ["nice", "-n", "5"]. binary replaces the build's own, and with a
    build of None it gets no flag that only our daemon knows.
    """

    def __init__(
        self,
        sandbox,
        build,
        *flags,
        rlimits=None,
        env=None,
        user="root",
        wrapper=(),
        binary=None,
        port=DEFAULT_PORT,
    ):
        self.sandbox = sandbox
        self.build = build
        self.client = Client(port=port)
        self.process = None
        flags = [str(flag) for flag in flags]
        if port != DEFAULT_PORT:
            flags.insert(0, f"-port={port}")
        flags = [*_BUILD_FLAGS[build], *flags]
        self.command = [*_prlimit(rlimits or {}), *wrapper, paths.INSTALLED]
        self.command += confined_flags(flags)
        self._options = {"user": user, "env": {**_SANITIZER_OPTIONS, **(env or {})}}
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (close() closes it)
        self._exit_expected = False
        sandbox.install(binary or paths.BINARIES[build], paths.INSTALLED)

    def start(self, wait=True):
        """Starts the daemon, and by default waits until it answers /health."""
        self._exit_expected = False
        self.process = self.sandbox.popen(
            self.command, stdout=self._log, stderr=self._log, **self._options
        )
        if wait:
            wait_until(self._is_serving, "the daemon to answer /health")
        return self

    def _is_serving(self):
        if self.process.poll() is not None:
            self._exit_expected = True  # Reported here, so not again by close().
            raise AssertionError(f"the daemon ended with {self.process.returncode}:\n{self.output}")
        try:
            return self.client.get("/health").status == 204
        except ConnectionError:
            return False

    def wait(self, timeout=20):
        """Waits for an exit that the test expects, and returns its status."""
        self._exit_expected = True
        return self.process.wait(timeout)

    def stop(self):
        """Sends SIGTERM, which must end a daemon that was still running, with status 0."""
        if self._exit_expected and self.process.poll() is not None:
            return
        was_running = self.process.poll() is None
        self.process.send_signal(signal.SIGTERM)
        try:
            status = self.wait()
        except subprocess.TimeoutExpired:
            self.process.kill()
            raise AssertionError(f"the daemon ignored SIGTERM:\n{self.output}") from None
        if not was_running or status != 0:
            when = "on SIGTERM" if was_running else "unexpectedly"
            raise AssertionError(f"the daemon ended {when} with {status}:\n{self.output}")

    def restart(self):
        """Stops the daemon and starts it again among the same files. The client drops its token."""
        self.stop()
        self.client.token = None
        self.start()

    def close(self):
        """Stops the daemon, and fails if a sanitizer had anything to say."""
        with self._log:
            if self.process:
                self.stop()
            if _SANITIZER_REPORT.search(self.output):
                raise AssertionError(f"a sanitizer reported:\n{self.output}")

    def __getstate__(self):
        """A copy in an SDK's process can look at the daemon, but not control it."""
        return {"build": self.build, "client": self.client, "process": _Running(self.pid)}

    @property
    def pid(self):
        """As the test sees it. Commands in the sandbox see inner_pid."""
        return self.process.pid

    @property
    def inner_pid(self):
        return int(self.status("NSpid").split()[-1])

    @property
    def output(self):
        """All that the daemon has written to stdout and stderr."""
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def status(self, field):
        """A field of /proc/PID/status."""
        return re.search(f"^{field}:\\s*(.*)", self._proc("status").read_text(), re.MULTILINE)[1]

    def memory(self, field="VmRSS"):
        """In bytes. VmHWM is the peak, and RssAnon the part that no file backs."""
        return int(self.status(field).split()[0]) * 1024

    def reset_peak_memory(self):
        self._proc("clear_refs").write_text("5")

    def cpu_seconds(self):
        return cpu_seconds(self.pid)

    def descriptors(self):
        """What each open descriptor refers to, in the table of any thread.

        The loop's are under their numbers. Those of any other table, such as the spawner's, are
        under negative numbers that mean nothing.
        """
        found, others = {}, itertools.count(-1, -1)
        for index, thread in enumerate(self._table_owners()):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                for link in self._proc(f"task/{thread}/fd").iterdir():
                    with contextlib.suppress(FileNotFoundError):
                        found[next(others) if index else int(link.name)] = os.readlink(link)
        return found

    def descriptor_info(self, number):
        """The fdinfo of one of the loop's descriptors."""
        return self._proc(f"task/{self._table_owners()[0]}/fdinfo/{number}").read_text()

    def _table_owners(self):
        """One thread for each descriptor table. The loop's, the daemon's second, comes first."""
        spawner, *others = map(int, os.listdir(self._proc("task")))
        owners = []
        for thread in [*others, spawner]:
            with contextlib.suppress(ProcessLookupError):
                if not any(_share_descriptors(thread, owner) for owner in owners):
                    owners.append(thread)
        return owners

    def children(self):
        """The pids of the daemon's children, zombies included, as the test sees them."""
        found = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == self.pid:
                    found.append(int(stat.parent.name))
        return found

    def _proc(self, name):
        return Path(f"/proc/{self.pid}/{name}")


@dataclass
class _Running:
    pid: int


def _prlimit(rlimits):
    # The soft limit on descriptors that a service gets from systemd.
    options = {"nofile": "1024:"}
    for name, limit in rlimits.items():
        options[name] = "{}:{}".format(*limit) if isinstance(limit, tuple) else limit
    return ["prlimit", *(f"--{name}={limit}" for name, limit in options.items())]
