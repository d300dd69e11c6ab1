"""gVisor has no O_TMPFILE, and a stalled client's output must still find a file."""

import contextlib
import hashlib

from api.process.helpers import numbers
from containers.runtime import Container, Setup
from containers.stalled_client import LAST_NUMBER


def test_a_process_under_gvisor_runs_on_past_a_stalled_client():
    with contextlib.closing(Container("runsc", Setup())) as container:
        digest = container.run_client("containers.stalled_client")
    assert digest.strip() == hashlib.sha256(numbers(LAST_NUMBER)).hexdigest()
