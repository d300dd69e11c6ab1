import pytest


@pytest.fixture(params=["bash", "no bash"])
def either_shell(request, daemon, sandbox):
    if request.param == "no bash":
        sandbox.sh("rm /usr/bin/bash")
