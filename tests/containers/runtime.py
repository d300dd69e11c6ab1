"""A container under runc or gVisor, with the machine's /usr and no network but loopback."""

import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support import paths
from support.waiting import wait_until

COMMANDS = {
    "runc": ["runc"],
    "runsc": ["runsc", "--network=none", "--ignore-cgroups", "--platform=ptrace"],
}
_CAPABILITIES = """AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW
    SETFCAP SETGID SETPCAP SETUID SYS_CHROOT"""
DOCKERS_CAPABILITIES = [f"CAP_{name}" for name in _CAPABILITIES.split()]
# What Docker's profile does to the calls that the daemon might make. gVisor ignores it.
DOCKERS_FILTER = {
    "defaultAction": "SCMP_ACT_ALLOW",
    "syscalls": [
        {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38},
        {
            "names": ["unshare", "mount", "reboot", "kcmp", "pidfd_getfd"],
            "action": "SCMP_ACT_ERRNO",
        },
    ],
}


@dataclass(frozen=True)
class Setup:
    is_first_process: bool = True
    uid: int = 0
    has_capabilities: bool = True
    is_read_only: bool = False
    flags: tuple = ()
    resources: dict | None = None  # Limits, in the runtime's own form. Only runc applies them.


class Container:
    def __init__(self, runtime, setup, adjust=None):
        """adjust(configuration, root) may change the configuration and the root's files."""
        self._scratch = tempfile.TemporaryDirectory(prefix="envd-container-", dir=paths.SCRATCH)
        self._bundle = Path(self._scratch.name)
        self._name = self._bundle.name
        self._runtime = [*COMMANDS[runtime], "--root", self._bundle / "state"]
        _write_root(self._bundle / "root", setup)
        configuration = _configuration(setup)
        if adjust:
            adjust(configuration, self._bundle / "root")
        (self._bundle / "config.json").write_text(json.dumps(configuration))
        # gVisor needs a pipe here, and cat empties it.
        with open(self._bundle / "output", "wb") as output:
            self._cat = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=output)
        with self._cat.stdin as pipe:
            self.process = subprocess.Popen(
                [*self._runtime, "run", "--bundle", self._bundle, self._name],
                stdin=subprocess.DEVNULL,
                stdout=pipe,
                stderr=pipe,
            )

    @property
    def output(self):
        return (self._bundle / "output").read_text(errors="replace")

    def run_client(self, module):
        """Runs a module of tests/ inside, as root with the latest SDK. Returns its output."""
        wait_until(self._is_running, "the container")
        variables = f"PYTHONPATH={paths.PYTHON_SDKS / 'latest'}:{paths.TESTS}:{paths.REPOSITORY}"
        command = ["/usr/bin/env", variables, sys.executable, "-m", module]
        options = ["--user", "0:0", "--cwd", "/"]
        result = self._call("exec", *options, self._name, *command)
        assert result.returncode == 0, result.stderr + self.output
        return result.stdout

    def sh(self, command):
        """Runs a command that must succeed inside, as root, and returns its output."""
        wait_until(self._is_running, "the container")
        result = self._call("exec", "--user", "0:0", self._name, "/bin/sh", "-c", command)
        assert result.returncode == 0, result.stderr + self.output
        return result.stdout

    def stop(self):
        """As docker stop does. Returns the container's status."""
        self._call("kill", self._name, "TERM")
        return self.wait()

    def wait(self):
        status = self.process.wait(30)
        self._cat.wait(30)
        return status

    def close(self):
        self._call("delete", "--force", self._name)
        self.wait()
        self._scratch.cleanup()

    def _is_running(self):
        assert self.process.poll() is None, self.output
        return '"running"' in self._call("state", self._name).stdout

    def _call(self, *arguments):
        command = [*self._runtime, *arguments]
        return subprocess.run(command, input="", capture_output=True, text=True, check=False)


def _write_root(root, setup):
    for directory in "etc/ssl/certs", "run", "root", "home/user", "app", "tmp":
        (root / directory).mkdir(parents=True)
    for directory in "bin", "sbin", "lib", "lib64":
        (root / directory).symlink_to(f"usr/{directory}")
    (root / "tmp").chmod(0o1777)
    shutil.chown(root / "home/user", 1000, 1000)
    shutil.chown(root / "app", setup.uid)
    shutil.copy(paths.BINARIES["release"], root / "envd")
    shutil.copy("/etc/profile", root / "etc")
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", root / "etc/ssl/certs")  # The SDK insists.
    (root / "etc/passwd").write_text("root:x:0:0::/root:\nuser:x:1000:1000::/home/user:\n")
    (root / "etc/group").write_text("root:x:0:\nuser:x:1000:\n")
    (root / "etc/token").write_text("s3cret\n")


def _configuration(setup):
    daemon = ["/envd", "-isnotfc", "-seccomp-trap", *setup.flags]
    shell = ["/bin/sh", "-c", 'trap "exit 0" TERM; "$@" & wait', "sh"]
    capabilities = DOCKERS_CAPABILITIES if setup.has_capabilities else []
    sets = ["bounding"] if setup.uid else ["bounding", "effective", "permitted"]
    mounts = [
        ("/proc", "proc", []),
        ("/dev", "tmpfs", ["mode=755"]),
        ("/dev/pts", "devpts", ["newinstance", "ptmxmode=0666", "mode=0620", "gid=5"]),
        ("/dev/shm", "tmpfs", ["mode=1777"]),
        ("/sys", "sysfs", ["ro"]),
        *([("/sys/fs/cgroup", "cgroup", ["ro"])] if setup.resources else []),
        *([("/tmp", "tmpfs", ["mode=1777"])] if setup.is_read_only else []),
    ]
    shared = dict.fromkeys(["/usr", sys.base_prefix, paths.CACHE, paths.REPOSITORY])
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "root", "readonly": setup.is_read_only},
        "process": {
            "args": daemon if setup.is_first_process else [*shell, *daemon],
            "env": ["PATH=/app/bin:/usr/bin", "FROM_IMAGE=yes"],
            "cwd": "/app",
            "user": {"uid": setup.uid, "gid": setup.uid},
            "capabilities": dict.fromkeys(sets, capabilities),
            "noNewPrivileges": not setup.has_capabilities,
        },
        "mounts": [
            *({"destination": d, "type": t, "source": t, "options": o} for d, t, o in mounts),
            *(
                {"destination": d, "type": "bind", "source": d, "options": ["rbind", "ro"]}
                for d in map(str, shared)
            ),
        ],
        "linux": {
            "namespaces": [{"type": each} for each in ("pid", "network", "ipc", "uts", "mount")],
            "readonlyPaths": ["/proc/sys"],
            "seccomp": DOCKERS_FILTER,
            "resources": setup.resources,
        },
    }
