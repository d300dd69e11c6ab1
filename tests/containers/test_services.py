"""Services and the shutdown, under each container runtime."""

import contextlib
import itertools
import os

import pytest

from containers import services
from containers.runtime import COMMANDS, Container, Setup

pytestmark = pytest.mark.heavy

# Under runc, a user's pipes are the harder ones to take back.
CASES = [("runc", "user"), ("runsc", "root")]
if os.environ.get("ENVD_TEST_EVERY_CONTAINER"):
    CASES = list(itertools.product(COMMANDS, ["root", "user"]))


@pytest.mark.parametrize(("runtime", "user"), CASES)
def test_services_outlast_crashes_and_finish_at_a_stop(runtime, user):
    def add_files(_configuration, root):
        server = "python3 -m http.server -b 127.0.0.1"
        (root / "etc/envd").mkdir()
        for path, text in services.files(server, user).items():
            (root / path[1:]).write_text(text)

    def crash_daemon():
        container.sh("pkill -KILL -x envd")
        services.wait_for_line(container, "the daemon died")

    with contextlib.closing(Container(runtime, Setup(), add_files)) as container:
        container.log = lambda: container.output
        try:
            services.check_restarts(container, crash_daemon, user)
            assert container.stop() == 0
        finally:
            print(container.output)
        services.check_log_after_shutdown(container)
