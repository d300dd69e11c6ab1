"""The daemon's main job, as an agent does it: upload a project, build it, run it, fetch it."""

from pathlib import Path

import pytest

from support.waiting import wait_until

PROJECT = Path(__file__).parent / "project"
PRIMES = "2\n3\n5\n7\n11\n13\n17\n19\n"


def test_build_run_and_download(sbx, e2b, sdk, sandbox):
    sources = [{"path": f"app/{file.name}", "data": file.read_text()} for file in PROJECT.iterdir()]
    sbx.files.write_files(sources)
    sbx.commands.run("make", cwd="app")

    # The program waits for input, so output that has arrived by then was streamed.
    program = sbx.commands.run("app/primes", background=True, stdin=True)
    if sdk.is_async:
        wait_until(lambda: program.stdout == PRIMES)
    else:
        assert next(iter(program))[0] == PRIMES
    sbx.commands.send_stdin(program.pid, "\n")
    with pytest.raises(e2b.CommandExitException) as ending:
        program.wait()
    assert (ending.value.exit_code, ending.value.stdout) == (8, PRIMES)
    assert ending.value.stderr == "found 8\n"

    binary = sbx.files.read("app/primes", format="bytes")
    assert binary.startswith(b"\x7fELF")
    assert binary == sandbox.read("/home/user/app/primes")
