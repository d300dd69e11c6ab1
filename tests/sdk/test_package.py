"""The main job again, with the daemon as dpkg installs it from the .deb."""

import pytest
from rootfs.envd_boot.qemu import NATIVE

from sdk.test_build_a_project import test_build_run_and_download  # noqa: F401
from support import paths

pytestmark = [pytest.mark.release_only, pytest.mark.sdks("latest-sync")]


@pytest.fixture
def daemon(start_daemon, sandbox):
    packages = (paths.REPOSITORY / "build/dist").glob(f"envd_*_{NATIVE}.deb")
    sandbox.write(
        "/tmp/envd.deb", max(packages, key=lambda each: each.stat().st_mtime).read_bytes()
    )
    sandbox.sh("mkdir -p /var/lib/dpkg && dpkg --path-include='*' --install /tmp/envd.deb")
    assert sandbox.sh("dpkg --verify envd") == ""
    assert b"ExecStart=/usr/bin/envd" in sandbox.read("/usr/lib/systemd/system/envd.service")
    assert b"musl" in sandbox.read("/usr/share/doc/envd/copyright")
    assert "DESCRIPTION" in sandbox.sh("zcat /usr/share/man/man8/envd.8.gz")
    return start_daemon(binary=sandbox.path(paths.INSTALLED))
