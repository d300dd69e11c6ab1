"""POST /init, as far as it needs no metadata service."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from api.host.mocks import seconds_ago
from support.connect import RpcError
from support.waiting import wait_until

HELD = {"Expect": "100-continue", "Transfer-Encoding": "chunked"}


def envs(client):
    return client.get("/envs").json()


def hold(client):
    """A held /init whose body is awaited."""
    connection = client.connection()
    connection.send_head("POST", "/init", HELD)
    assert connection.read_head().startswith("HTTP/1.1 100 ")
    return connection


def release(connection, **fields):
    with connection:
        connection.send_chunk(json.dumps(fields).encode())
        connection.send_chunk(b"")
        return connection.read_response()


def test_the_headers_of_a_bare_request(client, sandbox):
    response = client.post("/init")
    assert (response.status, response.body) == (204, b"")
    assert response.headers["Cache-Control"] == "no-store"
    assert {name: value for name, value in response.headers.items() if "Envd" in name} == {
        "X-Envd-Version": sandbox.sh("envd -version").strip(),
        "X-Envd-Memory": '{"request":0,"low":0,"floor":0,"partial":true,'
        '"limit":{"mem_total":0,"applied":0}}',
        "X-Envd-Init-Unobserved": "0",
        "X-Envd-Defaults": '{"user":"root","fallback":true}',
        "X-Envd-Cpus": '{"online":0,"possible":0,"target":0}',
    }
    assert sandbox.sh("cd /run/e2b; stat -c %a . .E2B_SANDBOX; cat .E2B_*") == "755\n444\nfalse"


def test_defaults_reach_commands_and_outlast_empty_fields(client):
    client.init(defaultUser="user", defaultWorkdir="/tmp", envVars={"A": "é"})
    response = client.post("/init", json={"defaultUser": "", "defaultWorkdir": None})
    assert response.headers["X-Envd-Defaults"] == (
        '{"user":"user","workdir":"/tmp","fallback":false}'
    )
    assert client.run('echo "$USER $PWD $A"').stdout.decode() == "user /tmp é\n"


def test_variables_are_replaced_as_a_set(client):
    client.init(envVars={"A": "1", "B": "2"})
    client.init(envVars={"C": "3", "E2B_SANDBOX": "forged"})
    assert envs(client) == {"C": "3", "E2B_SANDBOX": "false"}
    client.init(envVars={})
    assert envs(client) == {"E2B_SANDBOX": "false"}


@pytest.mark.parametrize("fields", [{}, {"accessToken": "other"}, {"accessToken": "secre"}])
def test_only_the_token_can_follow_a_token(client, fields):
    client.init(accessToken="secret")
    response = client.post("/init", json={"envVars": {"A": "1"}, "thaw": "skip", **fields})
    assert response.status == 401
    assert {name for name in response.headers if "Envd" in name} == {
        "X-Envd-Version",
        "X-Envd-Memory",
    }
    assert "A" not in envs(client)
    assert client.using(token=None).get("/envs").status == 401
    client.using(token=None).init(accessToken="secret")


def test_a_bad_body_changes_nothing(client):
    for rest, status, cause in [
        ('"accessToken":""}', 400, "accessToken"),
        ('"timestamp":"now"}', 400, "RFC 3339"),
        ('"cpuCount":', 400, "ends too soon"),
        (f'"x":"{"x" * 4 * 2**20}"}}', 413, "4194304"),
    ]:
        response = client.post("/init", '{"envVars":{"A":"1"},' + rest)
        assert (response.status, cause in response.text) == (status, True), response
        assert response.headers["X-Envd-Version"]
    assert "A" not in envs(client)


def test_a_late_request_is_answered_but_not_applied(client):
    client.init(timestamp=seconds_ago(0), envVars={"A": "new"})
    response = client.post("/init", json={"timestamp": seconds_ago(3), "envVars": {"A": "old"}})
    assert response.status == 204
    assert re.fullmatch(r"\d+", response.headers["X-Envd-Init-Clock-Correction"])
    assert envs(client)["A"] == "new"
    client.init(envVars={"A": "undated"})
    assert envs(client)["A"] == "undated"


def test_a_held_request_holds_up_no_other(client):
    held = hold(client)
    client.init(envVars={"A": "first"})
    response = release(held, envVars={"A": "held"}, thaw="skip")
    assert (response.status, response.headers["X-Envd-Thaw"]) == (204, "skip")
    assert envs(client)["A"] == "held"


def test_a_held_request_may_be_abandoned(client):
    hold(client).reset()
    hold(client).close()
    client.init()


def test_a_request_from_before_a_freeze_does_not_thaw(client):
    held = hold(client)
    assert client.post("/freeze").status == 204
    assert release(held).status == 204
    with pytest.raises(RpcError, match=r"^unavailable"):
        client.run("true")
    client.init()
    assert client.run("true").exit_code == 0


def count_in_memory(daemon, text):
    daemon.process.send_signal(signal.SIGSTOP)  # Or a mapping may go while it is read.
    try:
        wait_until(lambda: daemon.status("State").startswith("T"))
        maps = Path(f"/proc/{daemon.pid}/maps").read_text()
        with open(f"/proc/{daemon.pid}/mem", "rb") as memory:
            return sum(
                os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16)).count(text)
                for start, end in re.findall(r"^(\w+)-(\w+) rw", maps, re.MULTILINE)
            )
    finally:
        daemon.process.send_signal(signal.SIGCONT)


@pytest.mark.release_only
def test_one_copy_of_the_token_is_left_in_memory(daemon, client):
    token = "5ec2e7" * 10
    client.using().init(padding="x" * 3000, accessToken=token)
    assert release(hold(client), accessToken=token, padding="x" * 100_000).status == 204
    assert client.get("/health").status == 204
    assert count_in_memory(daemon, token.encode()) == 1
    assert daemon.memory("VmLck") > 0


def set_events_address(client, address):
    client.init(hyperloopIP=address)
    wait_until(lambda: envs(client).get("E2B_EVENTS_ADDRESS") == f"http://{address}")


def test_the_hosts_entry_is_rewritten_in_place(client, sandbox):
    sandbox.write("/tmp/hosts", "# mine\n127.0.0.1 localhost\n")
    sandbox.sh("mount --bind /tmp/hosts /etc/hosts")
    set_events_address(client, "192.0.2.100")
    set_events_address(client, "192.0.2.1")
    assert (
        sandbox.read("/tmp/hosts") == b"# mine\n127.0.0.1 localhost\n192.0.2.1\tevents.e2b.local\n"
    )
    assert sandbox.sh("getent hosts events.e2b.local").split()[0] == "192.0.2.1"


@pytest.mark.daemon("-verbose")
def test_trouble_with_the_hosts_entry_is_only_logged(daemon, client, sandbox):
    entries = b"127.0.0.1 localhost\n".ljust(4095, b"#") + b"\n"
    sandbox.sh("mount -t tmpfs -o size=4k full /mnt")
    sandbox.write("/mnt/hosts", entries)
    sandbox.sh("mount --bind /mnt/hosts /etc/hosts")
    for address, cause in [("nonsense", "not an IP address"), ("192.0.2.1", "no space left")]:
        client.init(hyperloopIP=address)
        wait_until(lambda cause=cause: cause in daemon.output)
    assert sandbox.read("/etc/hosts") == entries
    assert "E2B_EVENTS_ADDRESS" not in envs(client)
