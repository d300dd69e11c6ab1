"""The daemon under Debian's runc and gVisor, as the real SDK sees it from inside."""

import contextlib
import itertools
import json
import os

import pytest

from containers.runtime import COMMANDS, Container, Setup

pytestmark = pytest.mark.heavy

FLAGS = ("-inherit-env", "-token-file=/etc/token", "-forward-addr=127.0.0.2", "-start=sleep 7777")
USERS = {
    "root": {},
    "no capabilities": {"has_capabilities": False},
    "unknown uid": {"has_capabilities": False, "uid": 4321},
}
# Each value of each setting occurs here. make test-containers tries every combination.
SETUPS = [("root", True, False), ("no capabilities", False, True), ("unknown uid", True, True)]
if os.environ.get("ENVD_TEST_EVERY_CONTAINER"):
    SETUPS = list(itertools.product(USERS, [True, False], [True, False]))

EXPECTED = {
    "token": 401,
    "commands": ["in\n", True, True, 588888],
    "terminal": ["31 98 /dev/pts/"],
    "files": ["/tmp/f/d", "/tmp/f/d/b", "second", 3_000_000, False],
    "metadata": {"colour": "red"},
    "watches": ["d", "d/f"],
    "ports": [100, "perl"],
    "metrics": True,
    "filters": [True, True],
    "services": True,
}


@pytest.mark.parametrize("runtime", COMMANDS)
@pytest.mark.parametrize(("user", "is_first_process", "is_read_only"), SETUPS)
def test_every_feature_works(runtime, user, is_first_process, is_read_only):
    setup = Setup(is_first_process, is_read_only=is_read_only, flags=FLAGS, **USERS[user])
    with contextlib.closing(Container(runtime, setup)) as container:
        seen = json.loads(container.run_client("containers.inside"))
        status = container.stop()
        print(container.output, *seen.values(), sep="\n")

    another_user = seen.pop("another_user")
    assert another_user == "user\n" if user == "root" else "PERMISSION_DENIED" in another_user
    assert seen == EXPECTED | {
        "identity": f"{setup.uid} /app yes /app/bin\n",
        "restart": 1 if is_first_process and not is_read_only and setup.uid == 0 else None,
    }
    assert status == 0


@pytest.mark.parametrize("runtime", COMMANDS)
def test_a_missing_token_file_ends_the_container(runtime):
    with contextlib.closing(Container(runtime, Setup(flags=["-token-file=/no"]))) as container:
        assert container.wait() == 1
        assert "cannot open '/no'" in container.output
