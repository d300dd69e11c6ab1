"""Decides the fate of a daemon's system calls, through seccomp's user notification."""

import contextlib
import ctypes
import fcntl
import os
import select
import signal
import struct
import threading
from dataclasses import dataclass

from support import paths
from support.waiting import wait_until

_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_NOTICE = struct.Struct("QIIiIQ6Q")
_CONTINUE = 1
_PIDFD_GETFD = 438
_LISTENER_FD = 99


@dataclass
class Call:
    name: str
    thread: int
    arguments: tuple

    def file(self, position=0):
        """What an argument refers to, if it is a descriptor."""
        with contextlib.suppress(OSError):
            return os.readlink(f"/proc/{self.thread}/fd/{self.arguments[position] & 0xFFFFFFFF}")
        return ""


def _unless_withdrawn():
    """A thread that is interrupted or killed withdraws its call."""
    return contextlib.suppress(FileNotFoundError, ProcessLookupError)


class Supervisor:
    """Starts a daemon whose calls of these names go to verdict(call), which gives an errno or 0."""

    def __init__(self, sandbox, start_daemon, names, *flags, **options):
        resolve = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name
        self._names = {resolve(name.encode()): name for name in names}
        self.verdict = lambda call: 0
        self.in_parallel = False  # For a verdict that waits, while the daemon's other calls go on.
        sandbox.install(paths.REPOSITORY / "build/tools/supervised", "/usr/bin/supervised")
        wrapper = ["supervised", ",".join(names)]
        self.daemon = start_daemon(*flags, wrapper=wrapper, wait=False, **options)

    def attach(self):
        """Takes charge of a daemon that has just been started, and waits until it serves."""
        pid = self.daemon.pid
        os.waitid(os.P_PID, pid, os.WSTOPPED)
        process = os.pidfd_open(pid)
        listener = ctypes.CDLL(None).syscall(_PIDFD_GETFD, process, _LISTENER_FD, 0)
        os.close(process)
        assert listener >= 0
        threading.Thread(target=self._supervise, args=(listener,), daemon=True).start()
        os.kill(pid, signal.SIGCONT)
        wait_until(self.is_serving, "the daemon to answer /health")

    def is_serving(self):
        with contextlib.suppress(ConnectionError):
            return self.daemon.client.get("/health").status == 204
        return False

    def _supervise(self, listener):
        waiting = select.poll()
        waiting.register(listener, select.POLLIN)
        while waiting.poll()[0][1] & select.POLLIN:
            notice = bytearray(_NOTICE.size)
            with _unless_withdrawn():
                fcntl.ioctl(listener, _RECEIVE, notice)
                if self.in_parallel:
                    threading.Thread(target=self._answer, args=(listener, notice)).start()
                else:
                    self._answer(listener, notice)
        os.close(listener)

    def _answer(self, listener, notice):
        number, thread, _, name, _, _, *arguments = _NOTICE.unpack(notice)
        errnum = 0
        # Children inherit the filter. They count until they execute their own program.
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{thread}/exe") == paths.INSTALLED:
                errnum = self.verdict(Call(self._names[name], thread, tuple(arguments)))
        answer = struct.pack("QqiI", number, 0, -errnum, 0 if errnum else _CONTINUE)
        with _unless_withdrawn():
            fcntl.ioctl(listener, _SEND, answer)


class NthFault:
    """A verdict that fails the Nth call to which errno_of(call) gives an errno."""

    def __init__(self, count, errno_of):
        self._left = count
        self._errno_of = errno_of
        self.victim = None
        self.files = []

    def __call__(self, call):
        if not (errnum := self._errno_of(call)):
            return 0
        self._left -= 1
        if self._left != 0:
            return 0
        self.files = [call.file(position) for position in (0, 2)]
        self.victim = call
        return errnum


def supervise(sandbox, start_daemon, names, verdict, in_parallel=False):
    """Returns a daemon that is serving, whose calls of these names now go to the verdict."""
    supervisor = Supervisor(sandbox, start_daemon, names)
    supervisor.attach()
    supervisor.verdict, supervisor.in_parallel = verdict, in_parallel
    return supervisor.daemon
