"""The daemon's own client, run in the sandbox through an SDK."""

import pytest

from support.waiting import wait_until


def test_root_reads_the_error_of_a_dead_background_job(sbx, e2b):
    job = sbx.commands.run("echo cause >&2; exit 3", background=True)
    wait_until(lambda: "exit status 3" in sbx.commands.run("envd ps", user="root").stdout)
    assert sbx.commands.run(f"envd logs {job.pid}", user="root").stderr == "cause\n"
    with pytest.raises(e2b.CommandExitException, match="ENVD_TOKEN"):
        sbx.commands.run(f"envd logs {job.pid}")
