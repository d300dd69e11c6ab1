"""/run/e2b, when a script in the sandbox cleans up."""

import pytest

from api.host.conftest import iptables, metadata, start_hosted  # noqa: F401 (fixtures)
from api.host.test_init_ca import certificates, image_bundle, wait_until_tidy  # noqa: F401
from api.host.test_restart import TOKEN, assert_admits_only, crash, init_status, stop
from api.upgrade.helpers import init_after_upgrade, upgrade
from support.waiting import wait_until

CLEAN = "rm -rf /run/*"
SURVEY = "cd /run; find . -printf '%p %y %m %u\\n' -type f -exec sha256sum {} + | sort"


def survey(sandbox):
    return sandbox.sh(f"{SURVEY} || true")


def assert_comes_back(sandbox):
    before = survey(sandbox)
    sandbox.sh(CLEAN)
    wait_until(lambda: survey(sandbox) == before, "all that was in /run")


def test_everything_comes_back(metadata, start_hosted, sandbox, certificates):  # noqa: F811
    metadata.publish("sbx", token=TOKEN)
    daemon = start_hosted("-start=sleep 7777", "-listen=tcp::49983", "-listen=unix:/run/api.sock")
    client = daemon.client
    client.init(accessToken=TOKEN, exposeLocalhostPorts=False, caBundle=certificates[0])
    wait_until_tidy(sandbox, certificates[:1], certificates[-1:])
    wait_until(lambda: client.call("List") and "E2B_SANDBOX_ID" in client.get("/envs").json())
    wait_until(lambda: ".E2B_TEMPLATE_ID" in survey(sandbox))
    client.init(accessToken=TOKEN)  # It waits for the files that are being written.

    assert_comes_back(sandbox)
    assert "sleep 7777" in sandbox.sh("envd ps -addr unix:/run/e2b/envd.sock")
    sandbox.sh("envd health -addr unix:/run/api.sock")

    # The next daemon has written few of them itself.
    assert_admits_only(crash(daemon), TOKEN)
    wait_until_tidy(sandbox, certificates[:1], certificates[-1:])
    client.init(accessToken=TOKEN)
    assert_comes_back(sandbox)
    assert sandbox.sh("pgrep -cfx 'sleep 7777'") == "1\n"


def test_a_stop_or_an_upgrade_need_not_wait_for_that(daemon, client, sandbox):
    client.init(accessToken=TOKEN)
    sandbox.sh(CLEAN)
    assert_admits_only(stop(daemon), TOKEN)

    client.init(accessToken=TOKEN)
    sandbox.sh(CLEAN)
    upgrade(client)
    assert init_status(client, "a guess") == 401
    init_after_upgrade(client)


@pytest.mark.parametrize("mode", ["777", "1777"])
def test_a_volume_that_anyone_could_write_is_closed(start_daemon, sandbox, mode):
    sandbox.sh(f"mkdir -m {mode} /run/e2b")
    start_daemon()
    assert sandbox.sh("stat -c %a /run/e2b") == "755\n"
