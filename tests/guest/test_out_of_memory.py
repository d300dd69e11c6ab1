"""A command that the kernel kills for memory, or whose child it kills, is told so."""

import pytest

from api.upgrade.helpers import init_after_upgrade, upgrade
from guest.cgroups import ROOT
from manual.pages import takes

pytestmark = pytest.mark.heavy

HOG = "dd if=/dev/zero of=/dev/null bs=100M count=1"
LIMIT = f"for each in user ptys; do echo 48M >{ROOT}/$each/memory.max; done"
LINE = "envd: out of memory: the kernel killed 'dd'\n"


def outcome(process):
    return process.end["status"], process.end["details"]["cause"].removeprefix("END_CAUSE_")


@takes("docs/processes.md", example="out of memory")
def test_the_last_line_and_the_cause(guest, example):
    assert example.text.replace("python3", "dd") == LINE
    client = guest.client
    guest.sh(LIMIT)
    bystander = client.start("read; kill -9 $$", details=True)

    first = client.run(f"printf 50%% >&2; exec {HOG}", details=True)
    assert outcome(first) == ("signal: killed", "OUT_OF_MEMORY")
    assert (first.stderr.decode(), first.end["error"]) == (f"50%\n{LINE}", "signal: killed")
    assert int(first.end["details"]["peakMemoryBytes"]) > 40 << 20

    for script, ending in {
        f"{HOG}; exit $?": ("exit status 137", "OUT_OF_MEMORY"),
        f"(set -m; {HOG} & wait); exit 1": ("exit status 1", "OUT_OF_MEMORY"),
        f"(setsid {HOG} & wait); exit 2": ("exit status 2", "OUT_OF_MEMORY"),
        f"{HOG}; echo done": ("exit status 0", "EXIT"),
    }.items():
        process = client.run(script, details=True)
        assert (outcome(process), process.stderr.decode().endswith(LINE)) == (ending, True)

    terminal = client.run(f"exec {HOG}", pty={"size": {"cols": 80, "rows": 24}})
    assert terminal.pty.decode() == LINE.replace("\n", "\r\n")

    client.call("CloseStdin", {"process": {"pid": bystander.pid}})
    assert (outcome(bystander.wait()), bystander.stderr) == (("signal: killed", "SIGNAL"), b"")
    assert "oom_kills" not in client.get("/metrics").json()


def test_a_kill_is_remembered_across_an_upgrade(guest):
    client = guest.client
    client.init()
    process = client.start(f"{LIMIT}; {HOG}; echo survived; read").read_until(b"survived")
    upgrade(client)
    init_after_upgrade(client)
    client.call("CloseStdin", {"process": {"pid": process.pid}})
    assert client.attach(pid=process.pid).wait().stderr.decode().endswith(LINE)
    assert client.run(f"{LIMIT}; exec {HOG}").stderr.decode() == LINE


@pytest.mark.sdks("latest-sync")
def test_the_sdks_exception_names_the_cause(sbx, e2b):
    with pytest.raises(e2b.CommandExitException, match="out of memory: the kernel killed 'dd'"):
        sbx.commands.run(f"{LIMIT}; {HOG}", user="root")
