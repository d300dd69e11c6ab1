"""The other architecture's unit tests that need a real kernel. make test-dist runs these."""

import os

import pytest

from support import paths


@pytest.mark.heavy
@pytest.mark.parametrize("program", os.environ["ENVD_TEST_PROGRAMS"].split())
def test_unit_test(guest, program):
    path = f"/tmp/{os.path.basename(program)}"
    assert guest.client.upload(path, (paths.REPOSITORY / program).read_bytes()).status == 200
    guest.client.timeout = 120
    guest.sh(f"chmod +x {path} && CK_TIMEOUT_MULTIPLIER=10 {path} >&2")
