"""What the daemon prints and how it exits. tests/unit/options_test.c has the flags' syntax."""

import re

import pytest


@pytest.fixture
def run(start_daemon):
    def run(*flags):
        daemon = start_daemon(*flags, wait=False)
        return daemon.wait(), daemon.output

    return run


def test_the_version_wins_and_has_no_side_effects(run, sandbox):
    assert run("-commit", "--version") == (0, "0.12.0+c.1\n")
    assert not sandbox.path("/run/e2b").exists()


def test_the_commit_is_seven_digits(run):
    status, output = run("-commit")
    assert status == 0
    assert re.fullmatch(r"[0-9a-f]{7}\n", output)


def test_help_succeeds_and_a_bad_flag_does_not(run):
    status, usage = run("-h")
    assert (status, usage.splitlines()[0]) == (0, "usage: envd [flags]")
    assert run("-verb") == (2, f"envd: there is no flag -verb\n{usage}")


def test_a_port_that_is_taken_is_fatal(daemon, run):
    status, output = run()
    assert (status, "address already in use" in output or "address in use" in output) == (1, True)
