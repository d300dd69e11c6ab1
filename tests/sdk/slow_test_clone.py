"""The daemon as built from a fresh clone of the last commit. make test-dist runs these."""

import subprocess

import pytest

from sdk.test_build_a_project import test_build_run_and_download  # noqa: F401
from support import paths

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900), pytest.mark.sdks("latest-sync")]


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """What make dist and make install leave, once the clone is gone."""
    directory = tmp_path_factory.mktemp("elsewhere")
    script = f"""
        git clone --quiet '{paths.REPOSITORY.as_uri()}' clone
        env -u MAKEFLAGS -u MAKELEVEL make -C clone dist install DESTDIR="$PWD" PREFIX=/opt/envd
        mv clone/build/dist/SHA256SUMS .
        rm -rf clone
    """
    subprocess.run(["sh", "-ec", script], cwd=directory, check=True, umask=0o027)
    return directory


@pytest.fixture
def daemon(elsewhere, start_daemon):
    return start_daemon(binary=elsewhere / "opt/envd/bin/envd")


def test_the_unit_follows_the_prefix(elsewhere):
    unit = elsewhere / "opt/envd/lib/systemd/system/envd.service"
    assert "ExecStart=/opt/envd/bin/envd " in unit.read_text()


def test_the_packages_are_reproducible(elsewhere):
    ours = (paths.REPOSITORY / "build/dist/SHA256SUMS").read_text()
    assert (elsewhere / "SHA256SUMS").read_text() == ours, "is every change committed?"
