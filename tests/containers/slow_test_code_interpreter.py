"""The manual's recipe, with the real Jupyter. make test-containers runs it."""

import contextlib
import os
import signal
import subprocess

import pytest

from manual.pages import takes
from support import paths
from support.client import Client
from support.waiting import wait_until

pytestmark = pytest.mark.heavy

JUPYTER = paths.REPOSITORY / "build/jupyter"
CONTAINER = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


def install_image(sandbox, script, dockerfile):
    """What the Code Interpreter's image has, and what the manual adds."""
    with subprocess.Popen(["tar", "-cP", JUPYTER], stdout=subprocess.PIPE) as tar:
        assert sandbox.popen("tar -xP", stdin=tar.stdout).wait() == 0
    sandbox.install(paths.TESTS / "containers/interpreter_server.py", "/root/.server/main.py")
    sandbox.write(
        "/root/.jupyter/jupyter_server_config.py", "c.ServerApp.disable_check_xsrf = True"
    )
    sandbox.sh(f"ln -s {JUPYTER} /root/.server/.venv; ln -sf {JUPYTER}/bin/jupyter* /usr/local/bin")

    user, copy, run = dockerfile.text.splitlines()
    assert (user, copy.split()[:2]) == ("USER root", ["COPY", "interpreter"])
    sandbox.write(copy.split()[2], script.text)
    sandbox.sh(run.removeprefix("RUN "))


@takes("docs/services.md", script="jupyter server", dockerfile="COPY interpreter")
def test_either_half_is_killed_and_both_come_back(start_daemon, sandbox, peer, script, dockerfile):
    def execute(code):
        with contextlib.suppress(OSError), peer.entered():
            response = Client("169.254.0.21", 49999, token="s3cret").post("/execute", code)
            return response.status == 200 and response.body.decode()

    def pids():
        return set(sandbox.sh("pgrep -f '[j]upyter-server|[u]vicorn|[i]pykernel' || true").split())

    install_image(sandbox, script, dockerfile)
    daemon = start_daemon(wrapper=CONTAINER)
    try:
        daemon.client.init(accessToken="s3cret", defaultUser="user", envVars={"KEY": "value"})
        code = b"print(os.getuid(), os.environ['KEY'], flush=True)"
        assert wait_until(lambda: execute(code), "the interpreter", 120) == "0 value\n"
        for victim in "[j]upyter-server", "[u]vicorn":
            with pytest.raises(ConnectionRefusedError):
                peer.connect(8888)
            before = pids()
            assert len(before) == 3
            sandbox.sh(f"pkill -KILL -f '{victim}'")
            wait_until(lambda before=before: not before & pids(), "all of it to end")
            assert wait_until(lambda: execute(code), "the interpreter", 120) == "0 value\n"
    finally:
        os.kill(daemon.children()[0], signal.SIGTERM)
        assert daemon.wait() == 0
