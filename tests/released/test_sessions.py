"""Sessions as 96683da stored them."""

import hashlib

import pytest

from api.process.helpers import session

# What it wrote for: cd /etc; cd /tmp; export A=… PATH=/venv/bin:$PATH; unset LOGNAME
STORED = {
    "bash": """unset LOGNAME
export A=$'it\\'s\\n"$x"'
export ENVD_SESSION="work"
export OLDPWD="/etc"
export PATH="/venv/bin:/usr/local/bin:/usr/bin:/bin:/usr/local/games:/usr/games"
export PWD="/tmp"
""",
    "dash": """unset LOGNAME
export A='it'"'"'s
"$x"'
export ENVD_SESSION='work'
export OLDPWD='/etc'
export PATH='/venv/bin:/usr/local/bin:/usr/bin:/bin:/usr/local/games:/usr/games'
export PWD='/tmp'
""",
}


@pytest.mark.parametrize("shell", STORED)
@pytest.mark.parametrize("directory", ["/run/e2b/sessions-1000", "/dev/shm/envd-sessions-1000"])
def test_a_stored_session_loads_and_goes_on(client, sandbox, shell, directory):
    sandbox.write(f"{directory}/{hashlib.sha256(b'work').hexdigest()}", STORED[shell], mode=0o600)
    sandbox.sh(f"chown -R user {directory}; chmod 700 {directory}")
    if shell == "dash":
        sandbox.sh("rm /usr/bin/bash")
    run = session(client.using(user="user"))
    report = 'echo "$PWD $OLDPWD ${PATH%%:*} ${LOGNAME-unset} ${A-unset}"'

    assert run(report) == '/tmp /etc /venv/bin unset it\'s\n"$x"'
    run("cd /usr; unset A")
    assert run(report) == "/usr /tmp /venv/bin unset unset"
