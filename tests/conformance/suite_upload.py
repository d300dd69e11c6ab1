"""Flow control over HTTP/2, at a size that would show any leak."""

import json
import re
from pathlib import Path

import pytest

SIZE = 10 << 30


@pytest.mark.heavy
def test_ten_gibibytes_over_http2_take_under_eight_mebibytes(daemon, client, sandbox):
    # A hole goes in and nothing is kept, which spares the disk.
    sandbox.sh(f"truncate --size={SIZE} /tmp/source")
    answer = sandbox.sh(
        "nghttp --data=/tmp/source --header='content-type: application/octet-stream'"
        f" '{client.url}/files?path=/dev/null'"
    )
    assert json.loads(answer)[0]["path"] == "/dev/null"
    written = re.search(r"wchar: (\d+)", Path(f"/proc/{daemon.pid}/io").read_text())
    assert int(written[1]) >= SIZE
    print(f"Peak memory: {daemon.memory('VmHWM') >> 10} KiB")
    assert daemon.memory("VmHWM") < 8 << 20
