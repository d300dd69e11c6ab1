"""Agent frameworks, unmodified, on the daemon. make test-frameworks installs and runs them."""

import re
import subprocess
from pathlib import Path

import pytest

from sdk.conftest import control_plane  # noqa: F401 (a fixture)
from support import paths

HERE = Path(__file__).parent

pytestmark = pytest.mark.heavy


@pytest.fixture
def run(control_plane, tmp_path):  # noqa: F811
    def run_python(framework, *arguments):
        python = paths.CACHE / "frameworks" / framework / "bin/python"
        environment = control_plane.environment | {"OPENAI_AGENTS_DISABLE_TRACING": "1"}
        result = subprocess.run(
            [python, "-B", *arguments],
            env=environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run_python


def test_langchains_standard_sandbox_tests(run, sandbox):
    sandbox.sh("ln -sf python3 /usr/bin/python")  # As in E2B's base image.
    options = ["-q", "--noconftest", "--config-file=/dev/null", "--asyncio-mode=auto"]
    output = run("langchain", "-m", "pytest", *options, "--rootdir=.", HERE / "langchain_suite.py")
    assert re.search(r"^86 passed\b", output, re.MULTILINE), output


def test_the_sandbox_tools_of_openai_agents(run):
    run("openai-agents", HERE / "openai_agents_tools.py")
