"""setsid, PATH, long scripts, sessions and kills under each container runtime."""

import contextlib

import pytest

from containers.runtime import COMMANDS, Container, Setup


@pytest.mark.parametrize("runtime", COMMANDS)
def test_commands_can_be_controlled(runtime):
    with contextlib.closing(Container(runtime, Setup(is_read_only=True))) as container:
        assert container.run_client("containers.commands") == "done\n"
