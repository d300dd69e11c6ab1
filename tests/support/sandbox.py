"""Mount, pid, UTS and IPC namespaces around a throw-away root.

Namespaces belong to threads, so each step inside the sandbox runs on a short-lived thread that
joins them. A process started there is still our own child, to signal and wait for as usual.
"""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from . import linux, paths, throwaway_root

NEEDS_ROOT = "the sandbox needs root, to make namespaces and act as several users: use sudo"

_NAMESPACES = linux.CLONE_NEWNS | linux.CLONE_NEWPID | linux.CLONE_NEWUTS | linux.CLONE_NEWIPC
_WITHHELD = [linux.CAP_SYS_TIME, linux.CAP_SYS_MODULE, linux.CAP_SYS_RAWIO, linux.CAP_SYS_BOOT]
_ACCOUNTS = {
    "root": {},
    "user": {
        "user": throwaway_root.USER_ID,
        "group": throwaway_root.USER_ID,
        "extra_groups": [throwaway_root.SUPPLEMENTARY_GROUP_ID],
    },
}

# The kernel reaps for a PID 1 that ignores SIGCHLD. It ends, and takes the sandbox with it, when
# its input closes: that is, even if we are killed.
_INIT = "mount -n -t proc proc /proc && echo ready && exec env --ignore-signal=CHLD cat"


class Sandbox:
    """A new sandbox on the given Network. enter_root(scratch) mounts its root and moves there."""

    def __init__(self, network, enter_root=throwaway_root.enter):
        self._scratch = Path(tempfile.mkdtemp(prefix="envd-sandbox-", dir=paths.SCRATCH))
        self._children = []
        try:
            with network.entered():
                self._init = linux.in_own_thread(lambda: self._create(enter_root))
        except BaseException:
            shutil.rmtree(self._scratch)
            raise
        self.pid = self._init.pid

    def _create(self, enter_root):
        linux.unshare(_NAMESPACES)
        socket.sethostname("sandbox")
        enter_root(self._scratch)
        init = subprocess.Popen(
            ["/bin/sh", "-c", _INIT],
            env={"PATH": throwaway_root.PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        with init.stdout:
            if init.stdout.readline() != b"ready\n":
                raise RuntimeError("the sandbox's first process could not mount /proc")
        throwaway_root.protect_proc()
        return init

    def __getstate__(self):
        """A copy in an SDK's process can use the sandbox, but does not own it."""
        return {"pid": self.pid, "_children": []}

    def call(self, function, *arguments, **options):
        """Calls a Python function with the sandbox as its root. It cannot import anything new."""

        def inside():
            linux.join(self.pid, _NAMESPACES | linux.CLONE_NEWNET)
            os.umask(0o022)
            for capability in _WITHHELD:
                linux.drop_capability(capability)
            return function(*arguments, **options)

        return linux.in_own_thread(inside)

    def popen(self, command, user="root", env=None, **options):
        """Starts a shell command or an argument list, as subprocess.Popen does."""
        if isinstance(command, str):
            command = ["/bin/bash", "-c", command]
        home = "/root" if user == "root" else f"/home/{user}"
        env = {"PATH": throwaway_root.PATH, "HOME": home, **(env or {})}
        options = {"stdin": subprocess.DEVNULL, "start_new_session": True, **options}
        child = self.call(subprocess.Popen, command, env=env, **_ACCOUNTS[user], **options)
        self._children = [each for each in self._children if each.returncode is None] + [child]
        return child

    def sh(self, command, **options):
        """Runs a command that must succeed, without the daemon, and returns its output."""
        child = self.popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        output, errors = (each.decode(errors="surrogateescape") for each in child.communicate())
        if child.returncode != 0:
            raise AssertionError(f"{command!r} ended with {child.returncode}:\n{output}{errors}")
        return output

    def read(self, path):
        return self.call(Path(path).read_bytes)

    def write(self, path, content, mode=None):
        """Writes text or bytes as root, making any missing parents."""

        def inside(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.encode() if isinstance(content, str) else content)
            if mode is not None:
                file.chmod(mode)

        self.call(inside, Path(path))

    def show_memory_limit(self, size):
        """A daemon started after this reads a container's limit, which nothing enforces."""
        self.sh("mount -t tmpfs limits /sys/fs/cgroup")
        self.write("/sys/fs/cgroup/memory.max", f"{size}\n")

    def install(self, program, path):
        """Copies in one of the machine's programs, even over one that is running."""
        content = Path(program).read_bytes()
        self.call(Path(path).unlink, missing_ok=True)
        self.write(path, content, mode=0o755)

    def path(self, path):
        """The machine's name for a file in the sandbox.

        An absolute symbolic link followed from here leads to the machine's files, and so does
        resolve(). Where there are such links, use read(), write(), call() or sh().
        """
        return Path(f"/proc/{self.pid}/root", os.fsdecode(path).lstrip("/"))

    def close(self):
        """Kills everything inside and removes the files."""
        self._init.kill()
        self._init.stdin.close()
        # PID 1 cannot finish until we have reaped the children that we put beside it.
        for child in [*self._children, self._init]:
            child.wait(timeout=30)
        # Unlike rmtree, rm copes with trees of any depth.
        subprocess.run(["rm", "-rf", "--one-file-system", self._scratch], check=True)
