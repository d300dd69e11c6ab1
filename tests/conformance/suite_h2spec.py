"""h2spec, against the daemon itself."""

import subprocess
from xml.etree import ElementTree

import pytest

from conformance.tools import tool

# Each must go on failing, or else leave this table.
EXCEPTIONS = {
    ("http2/3.5", "Sends invalid connection preface"): (
        "The port serves HTTP/1.1 too, which answers 400 before it closes."
    ),
    ("http2/5.1.1", "Sends stream identifier that is numerically smaller than previous"): (
        "nghttp2 ignores the frame: it does not remember which old streams were ever open."
    ),
}


@pytest.mark.timeout(300)
def test_http2(client, tmp_path):
    report = tmp_path / "report.xml"
    command = [tool("h2spec"), "--strict", f"--host={client.host}", f"--port={client.port}"]
    command += [f"--junit-report={report}"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    print(result.stdout.rstrip().rpartition("\n")[2], result.stderr)
    cases = ElementTree.parse(report).findall(".//testcase")
    assert len(cases) > 100
    unpassed = {(case.get("package"), case.get("classname")) for case in cases if len(case)}
    assert unpassed == EXCEPTIONS.keys(), result.stdout.rpartition("Failures:")[2]
