"""The manual's references to tests."""

import re

from support import paths


def test_each_test_that_the_threat_model_names_exists():
    named = set(re.findall(r"`(test_\w+)`", (paths.TESTS / "threat-model.md").read_text()))
    sources = "".join(file.read_text() for file in paths.REPOSITORY.glob("tests/**/*test_*.py"))
    assert len(named) > 20
    assert named - set(re.findall(r"^def (test_\w+)", sources, re.MULTILINE)) == set()
