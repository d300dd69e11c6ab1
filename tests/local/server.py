"""Runs rootfs/boot as a user would, and looks at it from outside."""

import contextlib
import os
import shlex
import subprocess
import sys
from pathlib import Path

from rootfs.envd_boot import qemu

from support import paths
from support.client import Client
from support.waiting import wait_until

BUSYBOX = paths.REPOSITORY / "build/rootfs/busybox.ext4"
BOOT_SECONDS = 240


def boot_command(*arguments):
    """The trial of KVM is made once, and not at every start."""
    emulate = ["--emulate"] if qemu.best_accelerator(qemu.NATIVE) == "tcg" else []
    return [paths.REPOSITORY / "rootfs/boot", "--memory=256", *emulate, *arguments]


def read_variables(file):
    return dict(shlex.split(line)[1].split("=") for line in file.read_text().splitlines())


class Server:
    """Its state is in directory/envd. Start it inside the test's network."""

    def __init__(self, directory, *arguments):
        self.state = directory / "envd"
        self._log, self._printed = directory / "log", directory / "printed"
        self._file = directory / "variables"
        self._file.unlink(missing_ok=True)
        with open(self._log, "w") as log, open(self._printed, "w") as printed:
            self.process = subprocess.Popen(
                boot_command(f"--env-file={self._file}", *arguments),
                env=os.environ | {"XDG_STATE_HOME": str(directory)},
                stdout=printed,
                stderr=log,
            )

    def __enter__(self):
        try:
            wait_until(
                lambda: self._file.exists() or self.process.poll() is not None,
                "rootfs/boot to be ready",
                BOOT_SECONDS,
            )
            assert self.process.poll() is None, self.log
            self.environment = read_variables(self._file)
            assert read_variables(self._printed) == self.environment
            assert self._file.stat().st_mode & 0o777 == 0o600
        except BaseException:
            self.process.kill()
            print(self.log)
            raise
        self.port = int(self.environment["E2B_API_URL"].rpartition(":")[2])
        self.first_id = self.environment["ENVD_SANDBOX_ID"]
        return self

    def __exit__(self, *_):
        try:
            if self.process.poll() is None:
                self.process.terminate()
                assert self.process.wait(120) == 0
                assert not self._file.exists()
        finally:
            self.process.kill()
            print(self.log)
        assert "Traceback" not in self.log

    def __getstate__(self):
        """For the copy that a test gets in the SDK's process."""
        return vars(self) | {"process": None}

    @property
    def log(self):
        return self._log.read_text()

    def api(self, method, path, json=None, **options):
        headers = {"X-API-Key": self.environment["E2B_API_KEY"]}
        client = Client(port=self.port, timeout=120)
        return client.request(method, path, json=json, headers=headers, **options)

    def create(self, **fields):
        """Returns the id, and a Client that reaches the sandbox by its token."""
        response = self.api("POST", "/sandboxes", fields)
        assert response.status == 201, response
        return response.json()["sandboxID"], self.client(response.json()["envdAccessToken"])

    def client(self, token):
        return Client(port=self.port, token=token, timeout=120)

    def machines(self):
        """The pids of the QEMUs that use its state directory."""
        pids = []
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                words = file.read_bytes()
                if words.startswith(b"qemu-system") and bytes(self.state) in words:
                    pids.append(int(file.parent.name))
        return pids

    def run_python(self, program):
        """Under the latest SDK. Returns what it prints."""
        sdk = {"PATH": os.environ["PATH"], "PYTHONPATH": str(paths.PYTHON_SDKS / "latest")}
        command = [sys.executable, "-c", f"from e2b import *\n{program}"]
        return subprocess.check_output(command, env=sdk | self.environment, text=True)
