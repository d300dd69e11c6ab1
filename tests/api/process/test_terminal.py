"""A terminal, as a person at a shell uses it."""

import pytest

from api.process.helpers import TERMINAL, count_descriptors, fails_with, proc_file, send
from support.waiting import wait_until

PROMPT = b"ready> "


class Shell:
    def __init__(self, client, sandbox):
        self.client, self.sandbox = client, sandbox
        envs = {"PS1": PROMPT.decode(), "TERM": "xterm"}
        self.process = client.start(["bash", "--norc", "-i"], envs=envs, pty=TERMINAL)
        self.process.read_until(PROMPT, "pty")

    def type(self, keys, until=PROMPT):
        """Returns what the keys brought up."""
        self.process.pty = b""
        send(self.client, self.process, keys, "pty")
        return self.process.read_until(until, "pty").pty

    def wait_for_foreground(self, name):
        def foreground():
            group = proc_file(self.sandbox, self.process.pid, "stat").split()[7]
            return proc_file(self.sandbox, group, "stat").split()[1:3]

        wait_until(lambda: foreground() == [f"({name})", "S"], f"{name} in the foreground")

    def resize(self, cols, rows):
        size = {"cols": cols, "rows": rows}
        self.client.call("Update", {"process": {"pid": self.process.pid}, "pty": {"size": size}})


@pytest.fixture
def shell(client, sandbox):
    return Shell(client.using(user="user"), sandbox)


def test_job_control_ctrl_c_and_ctrl_d(shell, daemon):
    shell.type(b"sleep 99\r", until=b"\n")
    shell.wait_for_foreground("sleep")
    assert b"Stopped" in shell.type(b"\x1a")
    shell.type(b"fg\r", until=b"sleep 99")
    shell.wait_for_foreground("sleep")
    shell.type(b"\x03")
    assert b"status 130" in shell.type(b"echo status $?\r")
    shell.type(b"\x04", until=b"exit")
    assert shell.process.wait().exit_code == 0
    assert count_descriptors(daemon, "ptmx") == 0


def test_resizing(shell):
    shell.type(b"stty size; trap 'stty size' WINCH; while :; do sleep .02 & wait; done\r", b"24 80")
    shell.type(b"", until=b"[1]")
    shell.resize(132, 50)
    shell.process.read_until(b"50 132", "pty")
    with fails_with("invalid_argument"):
        shell.resize(80, 65536)


def test_a_full_screen_editor(shell, sandbox):
    shell.type(b"vi -u NONE notes\r", until=b"\x1b[24;1H")
    shell.type("iGrüße\x1b:wq\r".encode())
    assert sandbox.read("/home/user/notes") == "Grüße\n".encode()


def test_a_backspace_erases_a_whole_character(client):
    process = client.start("head -1 | od -An -tx1", pty=TERMINAL)
    send(client, process, "aé\x7fb\r".encode(), "pty")
    assert process.wait().pty.endswith(b" 61 62 0a\r\n")


def test_the_terminal_is_the_users_own(shell):
    assert b"owner user" in shell.type(b"stat -c 'owner %U' $(tty) >/dev/tty\r")


def test_a_resize_to_the_same_size_signals_the_foreground_group(client):
    job = "trap 'echo again' WINCH; echo ready; while :; do read -t .02; done"
    process = client.start(f'set -m; bash -c "{job}"; :', pty=TERMINAL).read_until(b"ready", "pty")
    client.call("Update", {"process": {"pid": process.pid}, "pty": TERMINAL})
    process.read_until(b"again", "pty")
