"""The Python SDKs' commands and pty calls."""

import threading

import pytest

from support.waiting import wait_until


def test_running_commands(sbx, e2b):
    lines = []
    result = sbx.commands.run(
        "echo $GREETING $(id -un) $PWD; echo é >/dev/stderr",
        envs={"GREETING": "hello"},
        cwd="/tmp",
        on_stdout=lines.append,
    )
    assert (result.stdout, result.stderr) == ("hello user /tmp\n", "é\n")
    assert lines == [result.stdout]
    assert sbx.commands.run("id -un", user="root").stdout == "root\n"
    assert sbx.commands.run("sudo id -un").stdout == "root\n"
    with pytest.raises(e2b.CommandExitException) as ending:
        sbx.commands.run("nosuch")
    assert ending.value.exit_code == 127
    with pytest.raises(e2b.InvalidArgumentException):
        sbx.commands.run("true", cwd="/nowhere")
    with pytest.raises(e2b.TimeoutException):
        sbx.commands.run("sleep 99", timeout=0.3)
    wait_until(lambda: sbx.commands.list() == [])


def test_a_background_command(sbx, e2b):
    handle = sbx.commands.run("sleep 99 & wait", background=True, envs={"A": "b"})
    (info,) = sbx.commands.list()
    assert (info.pid, info.args[-1], info.envs) == (handle.pid, "sleep 99 & wait", {"A": "b"})
    assert sbx.commands.kill(handle.pid)
    with pytest.raises(e2b.CommandExitException) as ending:
        handle.wait()
    assert (ending.value.exit_code, ending.value.error) == (-1, "signal: killed")
    assert not handle.kill()
    with pytest.raises(e2b.NotFoundException):
        sbx.commands.connect(999999)


def test_input_and_reconnecting(sbx):
    first = sbx.commands.run("tac", background=True, stdin=True)
    sbx.commands.send_stdin(first.pid, "one\n")
    first.disconnect()
    second = sbx.commands.connect(first.pid)
    sbx.commands.send_stdin(first.pid, "two\n")
    sbx.commands.close_stdin(first.pid)
    assert second.wait().stdout == "two\none\n"


class Terminal:
    """Gathers a terminal's output, which the two styles of SDK deliver differently."""

    def __init__(self, sdk, open_terminal):
        self.screen = bytearray()
        if sdk.is_async:
            self.handle = open_terminal(on_data=self.screen.extend)
        else:
            self.handle = open_terminal()
            threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for _, _, data in self.handle:
            self.screen.extend(data)

    def expect(self, text):
        wait_until(lambda: text in self.screen, text)


def test_a_terminal(sbx, e2b, sdk):
    size = e2b.PtySize(rows=24, cols=80)
    first = Terminal(sdk, lambda **options: sbx.pty.create(size, envs={"A": "b"}, **options))
    pid = first.handle.pid
    sbx.pty.send_stdin(pid, b"echo $A $(stty size)\r")
    first.expect(b"b 24 80")

    second = Terminal(sdk, lambda **options: sbx.pty.connect(pid, **options))
    sbx.pty.resize(pid, e2b.PtySize(rows=50, cols=132))
    sbx.pty.send_stdin(pid, b"stty size\r")
    first.expect(b"50 132")
    second.expect(b"50 132")

    assert sbx.pty.kill(pid)
    wait_until(lambda: sbx.commands.list() == [])
    assert not sbx.pty.kill(pid)


@pytest.mark.sdks("1.0.5-sync")
def test_an_old_sdk(sbx):
    handle = sbx.commands.run("head -1", background=True)
    assert [info.pid for info in sbx.commands.list()] == [handle.pid]
    sbx.commands.send_stdin(handle.pid, "hello\n")
    assert handle.wait().stdout == "hello\n"


@pytest.mark.sdks("latest-sync")
@pytest.mark.parametrize("killer", ["kill -9 $(lsof -ti:3000)", "fuser -k 3000/tcp"])
@pytest.mark.usefixtures("peer")
def test_freeing_a_port(sbx, e2b, killer):
    server = sbx.commands.run("python3 -m http.server -b 127.0.0.1 3000", background=True)
    wait_until(lambda: sbx.commands.run("ss -Hltn sport = 3000").stdout.count("\n") == 2)
    sbx.commands.run(killer, user="root")
    with pytest.raises(e2b.CommandExitException, match="code -1"):
        server.wait()
    assert sbx.commands.run("echo alive").stdout == "alive\n"
