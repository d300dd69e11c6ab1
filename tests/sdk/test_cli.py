"""E2B's command-line tool: sandbox exec and sandbox connect."""

import hashlib
import os
import select
import termios

import pytest


def execute(cli, command, **options):
    return cli.run("sandbox", "exec", cli.sandbox_id, command, **options)


def test_exec_passes_on_input_output_and_the_exit_code(cli):
    data = os.urandom(300_000)
    result = execute(cli, "sha256sum; echo oops >&2; exit 3", input=data)
    assert result.stdout.split()[0].decode() == hashlib.sha256(data).hexdigest()
    assert (result.stderr, result.returncode) == (b"oops\nexit status 3\n", 3)


@pytest.mark.release_only
def test_exec_with_more_input_than_the_command_wants(cli):
    result = execute(cli, "head -1", input=b"line\n" * 20_000_000)
    assert (result.stdout, result.returncode) == (b"line\n", 0), result.stderr


def test_connect_gives_a_shell(cli):
    keyboard, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (30, 100))
    arguments = "sandbox", "connect", cli.sandbox_id
    session = cli.popen(*arguments, stdin=terminal, stdout=terminal, stderr=terminal)

    def expect(text):
        screen = b""
        while text not in screen:
            assert select.select([keyboard], [], [], 30)[0], screen
            screen += os.read(keyboard, 4096)

    try:
        expect(b"$ ")
        os.write(keyboard, b"echo $(id -un) $(stty size)\r")
        expect(b"user 30 100")
        os.write(keyboard, b"exit\r")
        assert session.wait(30) == 0
    finally:
        session.kill()
        os.close(keyboard)
        os.close(terminal)
