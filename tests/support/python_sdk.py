"""Runs test functions under the real Python SDKs.

The SDKs' versions cannot share a process, they are slow to import, and they keep connections and
threads that would tie them to an earlier test's network. So each version is imported once, by a
process of its own (python_sdk_worker.py), which forks for every test.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from dataclasses import dataclass

from . import paths


@dataclass(frozen=True)
class Sdk:
    version: str  # A name in tests/clients/python-sdks.txt.
    is_async: bool

    @classmethod
    def named(cls, name):
        version, style = name.split("-")
        return cls(version, {"sync": False, "async": True}[style])

    @property
    def is_legacy(self):
        """1.x can reach a local daemon only in debug mode, which has no token."""
        return self.version.startswith("1.")


@dataclass
class Scenario:
    sdk: Sdk
    file: str
    function: str
    arguments: dict
    environment: dict
    network: str  # The path of a namespace.


class Workers:
    """One worker for each version, started when first needed."""

    def __init__(self):
        self._running = {}

    def run(self, scenario):
        """Returns what the scenario printed, and its traceback if it failed."""
        version = scenario.sdk.version
        if version not in self._running:
            self._running[version] = self._start(version)
        worker = self._running[version]
        try:
            # Pickled twice, so that only the fork, which has loaded the test, needs its classes.
            pickle.dump((scenario.file, pickle.dumps(scenario)), worker.stdin)
            worker.stdin.flush()
            return pickle.load(worker.stdout)
        except BaseException:
            self._stop(version)
            raise

    def close(self):
        for version in list(self._running):
            self._stop(version)

    @staticmethod
    def _start(version):
        directory = paths.PYTHON_SDKS / version
        if not directory.exists():
            raise FileNotFoundError(f"Python SDK {version} is missing: run scripts/setup-clients")
        return subprocess.Popen(
            [sys.executable, "-m", "support.python_sdk_worker"],
            env={"PATH": os.environ["PATH"], "PYTHONPATH": f"{directory}:{paths.TESTS}"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )

    def _stop(self, version):
        with contextlib.suppress(BrokenPipeError), self._running.pop(version) as worker:
            os.killpg(worker.pid, signal.SIGKILL)
