"""The JavaScript SDK, a browser and E2B's CLI."""

import contextlib
import json
import os
import select
from pathlib import Path

import pytest

from support.javascript import Cli, scenarios_in
from support.waiting import wait_until

pytestmark = pytest.mark.heavy

SCENARIOS = Path(__file__).with_name("life-cycle.mjs")


@pytest.mark.parametrize("name", scenarios_in(SCENARIOS))
def test_the_sdk(node, name):
    node.run_scenario(SCENARIOS, name)


@contextlib.contextmanager
def shell(cli, *arguments):
    """Gives the id of the sandbox that the shell is in, and leaves the shell afterwards."""
    keyboard, terminal = os.openpty()
    session = cli.popen(*arguments, stdin=terminal, stdout=terminal, stderr=terminal)

    def read_until(text):
        screen = b""
        while text not in screen:
            assert select.select([keyboard], [], [], 60)[0], screen
            screen += os.read(keyboard, 4096)
        return screen.partition(text)[0].decode()

    try:
        read_until(b"# ")
        os.write(keyboard, b"echo; echo $E2B_SANDBOX_ID $((6 * 7))!\r")
        yield read_until(b" 42!").split()[-1]
        os.write(keyboard, b"exit\r")
        assert session.wait(60) == 0
    finally:
        session.kill()
        os.close(keyboard)
        os.close(terminal)


def test_the_cli(node, server):
    cli = Cli(node, server.first_id)

    def run(*arguments):
        result = cli.run(*arguments, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def info(sandbox_id):
        return server.api("GET", f"/sandboxes/{sandbox_id}")

    templates = json.loads(run("template", "list", "--format=json"))
    assert ["base" in each["aliases"] for each in templates] == [True, False]
    assert templates[1]["templateID"] == "site"

    with shell(cli, "sandbox", "create", "site") as made:
        first_end = info(made).json()["endAt"]
        assert made in run("sandbox", "list", "--template=site")
        assert run("sandbox", "exec", made, "echo $E2B_TEMPLATE_ID") == "site\n"
        assert "Memory" in run("sandbox", "metrics", made)
        wait_until(lambda: info(made).json()["endAt"] != first_end, "the CLI to renew the timeout")
    wait_until(lambda: info(made).status == 404, "the sandbox to end with its terminal")

    detached = run("sandbox", "create", "--detach").strip()
    with shell(cli, "sandbox", "connect", detached) as entered:
        assert entered == detached
    assert "has been killed" in run("sandbox", "kill", detached)
    assert info(detached).status == 404
