"""Fixtures for rootfs/bake."""

import subprocess

import pytest

from support import paths
from support.images import BINARY, populate, survey


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def outside(tmp_path):
    """A directory of the machine's, which must come through unchanged."""
    directory = tmp_path / "outside"
    populate(directory, {"passwd": "secret:x:7:7::/:/bin/sh\n", "envd": "precious"})
    before = survey(directory)
    yield directory
    assert survey(directory) == before


@pytest.fixture
def bake(tmp_path):
    (tmp_path / "binary").write_bytes(BINARY)

    def run(*arguments, status=0, wrapper=()):
        command = [*wrapper, paths.REPOSITORY / "rootfs/bake", "--binary", "binary", *arguments]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result.stdout + result.stderr

    return run
