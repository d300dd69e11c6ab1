"""A stand-in for E2B's orchestrator takes a guest through its life."""

import hashlib
import json
import secrets
import struct
import time

import pytest

from api.upgrade.helpers import NOTHING_CARRIED, init_after_upgrade, post_upgrade, upgrade
from guest.cgroups import requested, settled, system
from guest.machine import now
from support import paths
from support.connect import RpcError
from support.waiting import wait_until

pytestmark = pytest.mark.heavy

# Answers one request, as the metadata service or as the log collector.
HOST_SERVICES = """#!/bin/bash
read -r method path _
while read -r name value && [ "$name" != $'\\r' ]; do
    [ "${name,,}" = content-length: ] && length=${value%$'\\r'}
done
read -r -N "${length:-0}" body
case $method in
PUT) reply=lookup-token ;;
GET) read -r reply </run/metadata ;;
POST) echo "$body" >>/run/collected ;;
esac
printf 'HTTP/1.1 200 OK\\r\\nContent-Length: %d\\r\\n\\r\\n%s' ${#reply} "$reply"
"""
SERVICES_PORT = 8169
FOREIGN_MACHINE = 22  # EM_S390


class Host:
    def __init__(self, boot_guest):
        self.guest = boot_guest(
            f"-mmds-addr=127.0.0.1:{SERVICES_PORT}", files={"/usr/bin/host-services": HOST_SERVICES}
        )
        self.client = self.guest.client
        server = f"nc -ll -p {SERVICES_PORT} -e host-services"
        system(self.guest, f"setsid {server} </dev/null >/dev/null 2>&1 &")

    def publish(self, sandbox_id):
        """Puts a new token's hash in the metadata, and returns the token."""
        token = secrets.token_hex(32)
        metadata = {
            "instanceID": sandbox_id,
            "envID": "template",
            "address": f"http://127.0.0.1:{SERVICES_PORT}/logs",
            "accessTokenHash": hashlib.sha512(token.encode()).hexdigest(),
        }
        assert self.client.upload("/run/metadata", json.dumps(metadata)).status == 200
        return token

    def held_init(self, token, **fields):
        """The timestamp is taken only once the daemon has asked for the body."""
        with self.client.connection() as connection:
            headers = {"Expect": "100-continue", "Transfer-Encoding": "chunked"}
            connection.send_head("POST", "/init", headers)
            assert connection.read_head().startswith("HTTP/1.1 100")
            connection.send_chunk(
                json.dumps({"accessToken": token, "timestamp": now(), **fields}).encode()
            )
            connection.send_chunk(b"")
            response = connection.read_response()
        assert response.status == 204, response
        self.client.token = token
        return response.headers

    def pause(self):
        frozen = self.client.post("/freeze?maxWaitMs=1500&mode=hierarchy").json()
        assert (frozen["frozen"], frozen["failed"]) == (2, 0)
        assert self.client.post("/collapse").status == 200
        system(self.guest, "sync")
        return self.guest.snapshot()

    def clock_lag(self):
        return time.time() - int(system(self.guest, "date +%s"))


def echo(client, text):
    """Has the long-lived cat repeat some text."""
    cat = client.attach(tag="cat")
    client.call("SendInput", {"process": {"tag": "cat"}, "input": {"stdin": text}})
    cat.read_until(text).close()


def test_boot_work_pause_resume_and_upgrade_twice(boot_guest):
    host = Host(boot_guest)
    guest, client = host.guest, host.client
    binary = paths.BINARIES["release"].read_bytes()

    first_token = host.publish("first")
    headers = host.held_init(first_token, defaultUser="user", envVars={"A": "b"})
    assert headers["X-Envd-Version"] == guest.sh("envd -version").strip()
    assert client.upload("note", b"kept").status == 200
    client.start(["cat"], tag="cat").close()
    client.start(["bash"], tag="shell", pty={"size": {"cols": 80, "rows": 24}}).close()
    watcher = client.call("CreateWatcher", {"path": "/home/user"})
    echo(client, b"before the pause")

    # The pause lasts an hour, as far as the guest can tell.
    second_token = host.publish("second")
    system(guest, "date -s @$(($(date +%s) - 3600))")
    guest.restore(host.pause())
    assert settled(guest) == {"user", "ptys"}
    assert host.clock_lag() > 3000
    assert client.post("/init", json={"accessToken": "a guess"}).status == 401
    headers = host.held_init(second_token)
    assert json.loads(headers["X-Envd-Freeze-Audit"])["escaped"] == 0
    assert abs(host.clock_lag()) < 60
    assert client.using(token=first_token).get("/envs").status == 401
    echo(client, b"after the pause")

    for bad in (binary[:20000], binary[:18] + struct.pack("<H", FOREIGN_MACHINE) + binary[20:]):
        assert post_upgrade(client, bad).status == 500
        echo(client, b"after a bad upgrade")

    for _ in range(2):
        upgrade(client, binary)
        assert client.post("/init", json={"accessToken": first_token}).status == 401
        outcome = init_after_upgrade(client, timestamp=now())
        assert outcome | {"retained": 0} == NOTHING_CARRIED | {
            "procs": 2,
            "watchers": 1,
            "env_vars": 1,
        }
        echo(client, b"after an upgrade")
    assert requested(guest) == set()

    shell = client.attach(tag="shell")
    line = b"echo $USER $A $(cat note) >result; exit 5\n"
    client.call("SendInput", {"process": {"tag": "shell"}, "input": {"pty": line}})
    assert shell.wait().exit_code == 5
    assert client.download("result").body == b"user b kept\n"
    assert "result" in {each["name"] for each in client.call("GetWatcherEvents", watcher)["events"]}
    assert client.run("echo $E2B_SANDBOX_ID $A").stdout == b"second b\n"
    wait_until(lambda: b"took over from version" in client.download("/run/collected").body)


def test_the_workload_stays_frozen_from_an_upgrade_until_init(guest):
    guest.client.init()
    upgrade(guest.client)
    init_after_upgrade(guest.client, thaw="skip")
    assert settled(guest) == {"user", "ptys"}
    with pytest.raises(RpcError, match=r"^unavailable"):
        guest.client.run("true")
    guest.client.init()
    assert settled(guest) == set()


def test_a_failed_handover_thaws_without_init(guest):
    spoiler = b"""#!/bin/bash
    [ "${@: -1}" = -version ] || echo rubbish >/run/e2b/envd-handover.pb
    exec /usr/bin/envd "$@"
    """
    guest.client.init()
    upgrade(guest.client, spoiler)
    assert init_after_upgrade(guest.client, thaw="skip")["failed"]
    assert settled(guest) == set()
