"""A command that is started with background=True, and whose handle nobody reads for a while."""

import pytest

from api.process.output_files import give_disk, log_command, log_text, output_files
from api.upgrade.helpers import init_after_upgrade, upgrade
from support.waiting import wait_until

SIZE = 16 << 20


def test_it_runs_on_and_its_handle_loses_nothing(sbx, sandbox):
    give_disk(sandbox)
    handle = sbx.commands.run(log_command(SIZE), background=True)
    wait_until(lambda: sbx.files.exists("/tmp/done"), "the command to have written it all")
    assert handle.wait().stdout.encode() == log_text(SIZE)


@pytest.mark.sdks("latest-sync")
def test_a_new_handle_gets_the_log_after_an_upgrade(sbx, sandbox, daemon, client):
    give_disk(sandbox)
    handle = sbx.commands.run(f"{log_command(SIZE)}; sleep 600", background=True, timeout=0)
    wait_until(lambda: sbx.files.exists("/tmp/done"), "the command to have written it all")
    assert output_files(daemon)
    upgrade(client)
    init_after_upgrade(client)

    again = sbx.commands.connect(handle.pid)
    again.kill()
    log = "".join(stdout for stdout, _, _ in again if stdout).encode()
    assert len(log) > SIZE // 2
    assert log_text(SIZE).endswith(log)
