"""The Connect project's runner, against its own service on the daemon's HTTP and RPC layers."""

import re
import subprocess
from pathlib import Path

import pytest

from conformance.tools import tool
from support import paths

HERE = Path(__file__).parent
SERVER = paths.REPOSITORY / "build/asan/conformance-server"


@pytest.mark.timeout(300)
def test_connect_grpc_and_grpc_web(network, tmp_path):
    # The runner keeps a server's stderr to itself.
    reports = dict.fromkeys(["ASAN_OPTIONS", "UBSAN_OPTIONS"], f"log_path={tmp_path}/report")
    command = [tool("connectconformance"), "--mode=server", f"--conf={HERE}/config.yaml", SERVER]
    result = subprocess.run(command, env=reports, capture_output=True, text=True, check=False)
    print(result.stdout, result.stderr, *(file.read_text() for file in tmp_path.iterdir()))
    assert not list(tmp_path.iterdir())
    assert result.returncode == 0
    assert re.search(r"^[1-9]\d* passed, 0 failed", result.stdout, re.MULTILINE)
