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
    sbx.commands.run("envd ports --wait 3000", user="root")
    sbx.commands.run(killer, user="root")
    with pytest.raises(e2b.CommandExitException, match="code -1"):
        server.wait()
    assert sbx.commands.run("echo alive").stdout == "alive\n"


@pytest.mark.sdks("latest-sync", "latest-async")
def test_a_kill_reaches_descendants_and_setsid_works(sbx, e2b):
    with pytest.raises(e2b.CommandExitException, match="code 7"):
        sbx.commands.run("setsid sh -c 'exit 7'")

    def sleepers():
        return sbx.commands.run("pgrep -cx sleep || true").stdout

    for script in "cd /tmp; timeout 100 sleep 99; echo done", "setsid sleep 99":
        handle = sbx.commands.run(script, background=True)
        wait_until(lambda: sleepers() == "1\n")
        assert handle.kill()
        wait_until(lambda: sleepers() == "0\n")


@pytest.mark.sdks("latest-sync", "latest-async")
def test_a_long_script(sbx):
    content = "a line with 'quotes' and $dollars\n" * 30_000
    sbx.commands.run(f"cat >big.txt <<'END'\n{content}END")
    assert sbx.files.read("big.txt") == content


@pytest.mark.sdks("latest-sync", "latest-async")
def test_a_virtual_environment_by_session_and_by_path(sbx):
    session = {"ENVD_SESSION": "build"}
    sbx.commands.run("mkdir app && cd app && python3 -m venv --without-pip venv", envs=session)
    sbx.commands.run(". venv/bin/activate", envs=session)
    python = "/home/user/app/venv/bin/python3\n"
    assert (
        sbx.commands.run("pwd; which python3", envs=session).stdout == f"/home/user/app\n{python}"
    )
    assert sbx.commands.run("which python3").stdout != python
    path = {"PATH": "/home/user/app/venv/bin:/usr/bin"}
    assert sbx.commands.run("which python3", envs=path).stdout == python


@pytest.mark.sdks("latest-sync")
def test_vim_repaints_after_a_reconnect(sbx, e2b):
    def read_until(terminal, text):
        screen = b""
        for _, _, data in terminal:
            if text in (screen := screen + data):
                return
        raise AssertionError(screen)

    size = e2b.PtySize(rows=24, cols=80)
    sbx.files.write("note", "words on the screen\n")
    first = sbx.pty.create(size)
    sbx.pty.send_stdin(first.pid, b"vim.tiny note\n")
    read_until(first, b"words on the screen")
    first.disconnect()
    second = sbx.pty.connect(first.pid)
    sbx.pty.resize(first.pid, size)
    read_until(second, b"words on the screen")
