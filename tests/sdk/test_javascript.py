"""Runs every function that a file in js/ exports, each against a daemon of its own."""

from pathlib import Path

import pytest

from support.control_plane import DEBUG_MODE
from support.javascript import scenarios_in

SCENARIOS = [
    pytest.param(
        file,
        name,
        id=f"{file.stem}.{name}",
        marks=[pytest.mark.heavy] if "heavy" in file.stem else [],
    )
    for file in sorted((Path(__file__).parent / "js").glob("*.mjs"))
    for name in scenarios_in(file)
]


@pytest.mark.parametrize(("file", "name"), SCENARIOS)
def test_javascript(node, file, name):
    if "legacy" in file.stem:
        node.variables |= DEBUG_MODE
        node.run_scenario(file, name, package="e2b-v1")
    else:
        node.run_scenario(file, name)
