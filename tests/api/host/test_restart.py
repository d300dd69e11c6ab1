"""What a daemon knows after a restart."""

import base64
import hashlib
import json
import os
import signal

import pytest

from api.host.mocks import token_hash
from api.upgrade.helpers import answers, init_after_upgrade, upgrade
from support.waiting import wait_until

STATE = "/run/e2b/envd-49983.json"
TOKEN = "the-owners-secret"
SETTINGS = {"defaultUser": "user", "defaultWorkdir": "/tmp", "envVars": {"A": 'é"\n'}}
WHO = "echo $(id -un) $PWD ${A-unset}"


def start_again(daemon):
    """Without bringing it the token."""
    daemon.start(wait=False)
    wait_until(lambda: answers(daemon.client.using(token=None)))
    return daemon.client


def crash(daemon):
    daemon.process.kill()
    daemon.wait()
    return start_again(daemon)


def stop(daemon):
    daemon.stop()
    return start_again(daemon)


def init_status(client, token):
    return client.post("/init", json={"accessToken": token}).status


def assert_admits_only(client, token):
    for stranger in None, "a guess", token_hash(token):
        assert client.using(token=stranger).get("/envs").status == 401
    assert client.using(token=token).get("/envs").status == 200


@pytest.fixture
def owned(daemon):
    daemon.client.init(accessToken=TOKEN, **SETTINGS)
    return daemon


@pytest.mark.parametrize("restart", [crash, stop])
def test_only_the_owner_is_served_and_as_before(owned, restart):
    for _ in range(2):
        client = restart(owned)
        assert_admits_only(client, TOKEN)
        assert client.run(WHO).stdout.decode() == 'user /tmp é"\n'


@pytest.mark.parametrize("restart", [crash, stop])
def test_after_a_restart_a_strangers_init_is_refused(owned, restart):
    client = restart(owned)
    assert init_status(client, "a guess") == init_status(client, None) == 401
    assert init_status(client, TOKEN) == 204


def test_the_file_is_roots_and_holds_no_token(owned, sandbox):
    assert sandbox.sh(f"stat -c '%U %a' {STATE}") == "root 600\n"
    assert json.loads(sandbox.read(STATE))["tokenHash"] == token_hash(TOKEN)
    sandbox.sh(f"! grep -r {TOKEN} /run")


def test_signed_urls_work_once_the_token_has_been_brought(owned):
    digest = hashlib.sha256(f"/etc/passwd:read::{TOKEN}".encode()).digest()
    without_token = hashlib.sha256(b"/etc/passwd:read::").digest()
    client = crash(owned)

    def download(digest):
        signature = "v1_" + base64.b64encode(digest).decode().rstrip("=")
        query = {"path": "/etc/passwd", "signature": signature}
        return client.using(token=None).get("/files", query=query)

    assert download(without_token).status == 401
    assert "has restarted" in download(digest).json()["message"]
    client.get("/envs")
    assert (download(digest).status, download(without_token).status) == (200, 401)


def test_a_resumes_init_keeps_the_restored_defaults(owned):
    for _ in range(2):
        client = crash(owned)
        headers = client.post("/init", json={"accessToken": TOKEN}).headers
        assert json.loads(headers["X-Envd-Defaults"])["user"] == "user"
        assert client.run(WHO).stdout.decode() == 'user /tmp é"\n'
    client.init(accessToken=TOKEN, defaultUser="root", envVars={})
    assert crash(owned).run(WHO).stdout == b"root /tmp unset\n"


def test_the_defaults_of_flags_are_not_saved(start_daemon):
    first = start_daemon("-user=user", "-workdir=/tmp")
    first.client.init(defaultWorkdir="/etc")
    first.stop()
    client = start_daemon("-user=nobody", "-workdir=/usr").client
    assert client.run(WHO).stdout == b"nobody /etc unset\n"


@pytest.mark.parametrize("restart", [crash, stop])
def test_the_metadata_decides_where_it_has_a_hash(metadata, start_hosted, restart):
    metadata.publish("sbx", token=TOKEN)
    daemon = start_hosted()
    daemon.client.init(accessToken=TOKEN, hyperloopIP="192.0.2.1")
    wait_until(lambda: len(daemon.client.get("/envs").json()) == 4)
    daemon.client.init(accessToken=TOKEN)
    variables = daemon.client.get("/envs").json()
    metadata.gate.clear()
    client = restart(daemon)
    assert client.get("/envs").json() == variables
    metadata.publish(token="new")
    metadata.gate.set()
    assert init_status(client, "a guess") == 401
    assert init_status(client, "new") == 204
    assert_admits_only(client, "new")


def test_a_token_file_that_has_changed_wins(start_daemon, sandbox):
    sandbox.write("/etc/token", TOKEN)
    daemon = start_daemon("-token-file=/etc/token")
    daemon.client.init(accessToken=TOKEN)
    client = stop(daemon)
    assert init_status(client, "a guess") == init_status(client, None) == 401
    sandbox.write("/etc/token", "changed")
    assert_admits_only(stop(daemon), "changed")
    assert init_status(client, TOKEN) == 401


def test_a_token_file_that_the_host_replaced_stays_replaced(metadata, start_hosted, sandbox):
    sandbox.write("/etc/token", "baked")
    metadata.publish(token=TOKEN)
    daemon = start_hosted("-token-file=/etc/token")
    daemon.client.init(accessToken=TOKEN)
    client = crash(daemon)
    assert client.using(token="baked").get("/envs").status == 401
    assert_admits_only(client, TOKEN)


def test_an_upgrade_lets_no_stranger_in(owned):
    upgrade(owned.client)
    assert init_status(owned.client, "a guess") == init_status(owned.client, None) == 401
    init_after_upgrade(owned.client)
    upgrade(owned.client)
    client = crash(owned)
    assert_admits_only(client, TOKEN)
    assert client.run("id -un").stdout == b"user\n"


@pytest.mark.release_only  # LeakSanitizer cannot inspect a first process.
def test_a_new_container_on_the_same_files_is_not_locked(start_daemon):
    for _ in range(2):
        container = start_daemon(wrapper=["unshare", "--pid", "--fork", "--mount-proc"])
        assert container.client.run(WHO).stdout == b"root /root unset\n"
        assert container.client.get("/metrics").json()["envd_restarts"] == 0
        container.client.init(accessToken=TOKEN, **SETTINGS)
        os.kill(container.children()[0], signal.SIGKILL)
        container.wait()


@pytest.mark.parametrize(
    "spoil",
    [
        "echo other >/tmp/id; mount --bind /tmp/id /proc/sys/kernel/random/boot_id",
        f"chown user {STATE}",
        f"truncate -s 100 {STATE}",
        f": >{STATE}",
    ],
    ids=["another_boot", "another_owner", "cut_short", "empty"],
)
def test_a_file_that_does_not_count(owned, sandbox, spoil):
    sandbox.sh(spoil)
    assert crash(owned).using(token=None).run(WHO).stdout == b"root /root unset\n"


def test_a_later_version_still_gives_its_token(owned, sandbox):
    saved = json.loads(sandbox.read(STATE))
    sandbox.write(STATE, json.dumps(saved | {"version": 2, "user": {"new": "form"}}))
    assert_admits_only(crash(owned), TOKEN)


def test_a_daemon_on_another_port_has_its_own_state(owned, start_daemon):
    assert start_daemon(port=5000).client.get("/envs").status == 200
    assert_admits_only(crash(owned), TOKEN)


def test_a_daemon_that_is_not_root_keeps_its_token(start_daemon, sandbox):
    sandbox.sh("install -d -o user /run/e2b")
    daemon = start_daemon(user="user")
    daemon.client.init(accessToken=TOKEN)
    assert_admits_only(crash(daemon), TOKEN)


@pytest.mark.parametrize("user", ["root", "user"])
def test_an_unwritable_directory_is_named_once(start_daemon, sandbox, user):
    if user == "root":
        sandbox.sh("mount -o remount,ro /run")
    daemon = start_daemon("-verbose", user=user)
    for _ in range(3):
        daemon.client.init(accessToken=TOKEN)
    assert_admits_only(daemon.client, TOKEN)
    wait_until(lambda: "request refused" in daemon.output)
    records = [line for line in daemon.output.splitlines() if line.startswith("{")]
    assert sum(STATE in each for each in records) == 1


def test_metrics_count_restarts_and_commands(owned):
    def figures():
        metrics = owned.client.get("/metrics").json()
        return metrics["envd_restarts"], metrics["commands_running"]

    assert figures() == (0, 0)
    owned.client.start(["sleep", "infinity"]).close()
    before = owned.client.get("/metrics").json()["envd_uptime_ms"]
    owned.client.run("sleep 0.05")
    assert 50 <= owned.client.get("/metrics").json()["envd_uptime_ms"] - before < 60_000
    upgrade(owned.client)
    init_after_upgrade(owned.client)
    assert figures() == (0, 1)
    for restarts, restart in enumerate([crash, stop], 1):
        restart(owned).init(accessToken=TOKEN)
        assert figures() == (restarts, 0)
