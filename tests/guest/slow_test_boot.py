"""The options of rootfs/boot that test_boot.py leaves out."""

import pytest
from rootfs import qemu

from guest.test_boot import booted, run_with_sdk
from support import paths

pytestmark = pytest.mark.heavy

PROGRAM = """
from e2b import Sandbox
print(Sandbox.create().commands.run({!r}).stdout, end="")
"""


@pytest.mark.parametrize("options", [[], ["--network"]])
def test_another_init_is_passed_over_and_the_network_is_closed_by_default(network, options):
    """The guest tries the control plane, on the loopback of the test's own network."""
    disk = paths.REPOSITORY / "build/rootfs/debian.ext4"
    with booted(disk, "--init=/usr/bin/envd", *options) as variables:
        url = variables["E2B_API_URL"].replace("127.0.0.1", qemu.HOST_ADDRESS)
        command = f"cat /proc/1/comm; curl -s -m 5 -o /dev/null -w '%{{http_code}}' {url} || true"
        output = run_with_sdk(PROGRAM.format(command), variables)
    assert output == ("init\n401" if options else "init\n000")
