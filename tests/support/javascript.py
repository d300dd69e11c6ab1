"""Starts the clients that run on Node: scenarios for the JavaScript SDKs, and the CLI."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from . import paths

CLI = paths.JAVASCRIPT_CLIENTS / "node_modules/.bin/e2b"
SCENARIO_RUNNER = paths.TESTS / "support/js/run-scenario.mjs"


def scenarios_in(file):
    return re.findall(r"^export async function (\w+)", file.read_text(), re.MULTILINE)


@dataclass
class Node:
    """Runs Node with a scratch home, and with nothing of the caller's own E2B settings."""

    home: Path
    variables: dict

    def __post_init__(self):
        if not (paths.NODE.exists() and CLI.exists()):
            pytest.skip("needs Node 22.19 or later: see scripts/setup-clients")

    @property
    def environment(self):
        return {
            "PATH": f"{paths.NODE.parent}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "ENVD_JAVASCRIPT_CLIENTS": str(paths.JAVASCRIPT_CLIENTS),
            "NO_UPDATE_NOTIFIER": "1",
            **self.variables,
        }

    def run(self, *arguments, **options):
        """As subprocess.run, with the output captured."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        command = [paths.NODE, *arguments]
        return subprocess.run(
            command, env=self.environment, capture_output=True, check=False, **options
        )

    def run_scenario(self, file, name, package="e2b"):
        result = self.run(SCENARIO_RUNNER, package, file, name, text=True)
        print(result.stdout, end="")
        if result.returncode != 0:
            pytest.fail(result.stderr, pytrace=False)


@dataclass
class Cli:
    """E2B's command-line tool, and a sandbox that it can reach."""

    node: Node
    sandbox_id: str

    def run(self, *arguments, **options):
        return self.node.run(CLI, *arguments, **options)

    def popen(self, *arguments, **options):
        return subprocess.Popen([paths.NODE, CLI, *arguments], env=self.node.environment, **options)
