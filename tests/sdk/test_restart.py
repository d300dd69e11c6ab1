"""An SDK carries on after /run has been emptied and the daemon has crashed."""

import urllib.request

import pytest

from support.waiting import wait_until

pytestmark = pytest.mark.sdks("latest-sync")


@pytest.fixture
def daemon(start_daemon):
    """Under a supervisor."""
    supervise = 'trap "kill \\$!; wait; exit 0" TERM; while :; do "$@" & wait; done'
    return start_daemon(wrapper=["bash", "-c", supervise, "bash"])


def test_the_owner_is_served_as_before(sbx, client, sandbox):
    client.init(accessToken=client.token, envVars={"A": "kept"})
    sbx.files.write("note", "signed")
    url = sbx.download_url("note").replace(f"https://{sbx.get_host(49983)}", client.url)
    sbx.commands.run("rm -rf /run/*", user="root")
    wait_until(sandbox.path("/run/e2b/envd-49983.json").exists)
    sandbox.sh("pid=$(pidof envd); kill -9 $pid; while [ -e /proc/$pid ]; do sleep 0.01; done")

    def is_locked():
        try:
            return client.using(token=None).get("/envs").status == 401
        except ConnectionError:
            return False

    wait_until(is_locked)
    assert sbx.commands.run("echo $USER $A").stdout == "user kept\n"
    client.init(accessToken=client.token)  # As at a resume.
    assert sbx.commands.run("echo $USER $A").stdout == "user kept\n"
    with urllib.request.urlopen(url) as response:
        assert response.read() == b"signed"
