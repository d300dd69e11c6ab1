"""Runs a shell through the daemon, or directly with the same user and variables."""

import contextlib
import fcntl
import os
import re
import shutil
import struct
import subprocess
import termios
from dataclasses import dataclass

import pytest

from api.process.helpers import TERMINAL, login, send
from support import paths, throwaway_root

# What the daemon has from its service manager, and passes on.
_AS_A_SERVICE = [
    "/usr/bin/env",
    "--default-signal",
    "/usr/bin/prlimit",
    "--nofile=1024:",
    "--core=0",
]
_INTERACTIVE = ["/bin/bash", "-i", "-l"]


def _without_libc_signals(text):
    """Under make, glibc's posix_spawn leaves its own two signals ignored, which env cannot undo."""
    return re.sub(r"(?<=SigIgn:\t)\w+", lambda mask: f"{int(mask[0], 16) & ~(3 << 31):016x}", text)


def install_path_profile(sandbox):
    """As bake and the packages do."""
    sandbox.install(paths.REPOSITORY / "rootfs/00-envd-path.sh", "/etc/profile.d/00-envd-path.sh")


def install_micromamba(sandbox):
    """With an empty environment in /opt/mamba/envs/work. Returns the code that sets a shell up."""
    if not (program := shutil.which("micromamba")):
        pytest.skip("needs micromamba")
    sandbox.install(program, "/opt/mamba/bin/micromamba")
    sandbox.sh("mkdir -p /opt/mamba/envs/work/{bin,conda-meta}; chown -R user /opt/mamba")
    hook = "/opt/mamba/bin/micromamba shell hook --shell bash"
    return f'export MAMBA_ROOT_PREFIX=/opt/mamba; eval "$({hook})"'


@dataclass
class Shells:
    """Each method gives two results: through the daemon, and directly."""

    client: object
    sandbox: object
    user: str
    envs: dict

    @property
    def home(self):
        return "/root" if self.user == "root" else f"/home/{self.user}"

    def set_profile(self, text):
        self.sandbox.write(f"{self.home}/.profile", text)

    def run(self, script):
        """The exit code, stdout and stderr."""
        ours = self.client.using(user=self.user).run(login(script), envs=self.envs)
        code = ours.exit_code
        with self._directly(login(script), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as shell:
            output, errors = shell.communicate()
        return (
            (code, ours.stdout.decode(), ours.stderr.decode()),
            (max(shell.returncode, -1), _without_libc_signals(output.decode()), errors.decode()),
        )

    def type(self, lines):
        """The exit code, and what the lines wrote to ~/seen. The last of them must exit."""
        keys = "".join(f"{line}\n" for line in lines).encode()
        client = self.client.using(user=self.user)
        ours = client.start(_INTERACTIVE, envs=self.envs, pty=TERMINAL)
        send(client, ours, keys, "pty")
        results = [(ours.wait().exit_code, self._take_seen())]

        master, peer = self.sandbox.call(os.openpty)
        fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        command = ["/usr/bin/setsid", "--ctty", *_INTERACTIVE]
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], peer)
        with self._directly(command, start_new_session=False, **streams) as shell:
            os.close(peer)
            os.write(master, keys)
            with contextlib.suppress(OSError):  # A terminal ends with EIO.
                while os.read(master, 4096):
                    pass
            results.append((shell.wait(), _without_libc_signals(self._take_seen())))
        os.close(master)
        return results

    def _take_seen(self):
        return self.sandbox.sh(f"cat {self.home}/seen; rm {self.home}/seen")

    @contextlib.contextmanager
    def _directly(self, command, **options):
        """A chosen PATH is compared with a system whose profile does not reset it."""
        profile = self.sandbox.read("/etc/profile")
        if "PATH" in self.envs:
            self.sandbox.write("/etc/profile", profile.replace(b' PATH="', b' : "'))
        env = {"PATH": throwaway_root.PATH, "USER": self.user, "LOGNAME": self.user}
        env |= {"E2B_SANDBOX": "false", **self.envs}
        command = [*_AS_A_SERVICE, *command]
        yield self.sandbox.popen(command, self.user, env, cwd=self.home, **options)
        self.sandbox.write("/etc/profile", profile)
