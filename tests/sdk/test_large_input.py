"""Input of a size that only a slow test can afford."""

import pytest


@pytest.mark.heavy
@pytest.mark.sdks("latest-sync")
def test_fifty_mebibytes_of_stdin_in_one_call(sbx, e2b):
    size = 50 << 20
    command = sbx.commands.run(f"head -c {size} | wc -c; cat", background=True, stdin=True)
    sbx.commands.send_stdin(command.pid, "x" * size)
    with pytest.raises(e2b.SandboxException, match="split the input"):
        sbx.commands.send_stdin(command.pid, "x" * (65 << 20))
    sbx.commands.close_stdin(command.pid)
    assert command.wait().stdout == f"{size}\n"
