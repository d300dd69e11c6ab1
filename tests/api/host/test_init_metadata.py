"""The metadata service: the ids, the token's hash, and the route to it."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from api.host.mocks import seconds_ago
from support.waiting import wait_until


def status(client, **fields):
    return client.post("/init", json=fields).status


def sandbox_id(client):
    return client.get("/envs").json().get("E2B_SANDBOX_ID")


@pytest.fixture
def client(metadata, start_hosted):
    """Of a daemon whose first poll is over."""
    metadata.publish("first")
    client = start_hosted().client
    wait_until(lambda: sandbox_id(client))
    return client


def send_init(client, **fields):
    connection = client.connection()
    connection.send_request("POST", "/init", {}, json.dumps(fields))
    return connection


def stall_in_lookup(client, metadata, **fields):
    """An /init that waits for the metadata service, until its gate is opened."""
    metadata.gate.clear()
    metadata.requests.clear()
    connection = send_init(client, **fields)
    wait_until(lambda: metadata.requests)
    return connection


def test_the_first_poll_waits_for_a_document(metadata, start_hosted, sandbox, iptables):
    client = start_hosted().client
    wait_until(lambda: len(metadata.requests) >= 4)
    assert client.get("/envs").json() == {"E2B_SANDBOX": "true"}
    metadata.publish("sbx")
    wait_until(sandbox.path("/run/e2b/.E2B_TEMPLATE_ID").exists)
    assert client.run("echo $E2B_SANDBOX_ID $E2B_TEMPLATE_ID").stdout == b"sbx tpl\n"
    assert sandbox.sh("cat /run/e2b/.E2B_*", user="user") == "truesbxtpl"
    assert iptables() == []


def test_the_ids_change_after_each_init(client, metadata, sandbox):
    metadata.publish("second")
    client.init(envVars={"E2B_SANDBOX_ID": "forged"})
    wait_until(lambda: sandbox.path("/run/e2b/.E2B_SANDBOX_ID").read_text() == "second")
    assert sandbox_id(client) == "second"


def test_the_hash_decides_who_may_set_a_token(client, metadata):
    metadata.publish(token="one")
    assert status(client) == status(client, accessToken="two") == 401
    client.init(accessToken="one")

    metadata.publish(token="two")
    client.init(accessToken="two")
    assert status(client, accessToken="one") == 401
    assert client.using(token="one").get("/envs").status == 401

    metadata.publish(token="")
    client.init()
    assert client.using(token=None).get("/envs").status == 200


def test_with_no_hash_only_the_first_token_is_accepted(client, metadata, iptables):
    metadata.publish(accessTokenHash="")
    client.init(accessToken="one")
    assert status(client) == status(client, accessToken="two") == 401
    assert iptables() == []


def test_the_stored_token_needs_no_lookup(client, metadata):
    metadata.publish(token="one")
    client.init(accessToken="one")
    metadata.gate.clear()
    assert status(client.using(timeout=5), accessToken="one") == 204


def test_a_failed_lookup_repins_the_route_and_is_repeated(client, metadata, iptables):
    answer = metadata.answer
    metadata.answer = lambda request: answer(request) if iptables() else (200, "")
    metadata.publish(token="one")
    assert status(client, accessToken="two") == 401
    rule = f"-d 127.0.0.1 -p tcp --dport {metadata.server_port} -j RETURN"
    assert iptables() == [
        f"-w 5 -t nat {change} {rule}"
        for change in ["-D PREROUTING", "-I PREROUTING 1", "-D OUTPUT", "-I OUTPUT 1"]
    ]


def test_two_failed_lookups_mean_no_hash(client, metadata, iptables, sandbox):
    metadata.__exit__()
    sandbox.write("/tmp/refuse", "")
    client.init(accessToken="one")
    assert len(iptables()) == 2
    assert status(client, accessToken="two") == 401


def test_leaving_during_the_lookup_gains_nothing(client, metadata):
    metadata.publish(token="one")
    stall_in_lookup(client, metadata, accessToken="intruder").reset()
    assert client.get("/envs").status == 200
    metadata.gate.set()
    assert status(client, accessToken="intruder") == 401


def test_work_outlives_its_caller_and_is_counted(client, metadata):
    stall_in_lookup(client, metadata, envVars={"A": "1"}).reset()
    assert client.get("/health").status == 204
    metadata.gate.set()
    counts = [client.post("/init").headers["X-Envd-Init-Unobserved"] for _ in range(2)]
    assert counts == ["1", "0"]
    assert client.get("/envs").json()["A"] == "1"


def test_a_caller_that_leaves_the_queue_is_dropped(client, metadata):
    with (
        stall_in_lookup(client, metadata) as first,
        send_init(client, envVars={"A": "1"}) as second,
    ):
        second.socket.shutdown(socket.SHUT_WR)
        assert second.read_response().status == 503
        metadata.gate.set()
        assert first.read_response().status == 204
    assert "A" not in client.get("/envs").json()


def test_the_timestamp_is_corrected_for_the_wait(client, metadata):
    with stall_in_lookup(client, metadata, timestamp=seconds_ago(1)) as connection:
        waited = time.monotonic()
        client.run("sleep 0.05")
        waited = time.monotonic() - waited
        metadata.gate.set()
        correction = connection.read_response().headers["X-Envd-Init-Clock-Correction"]
    assert int(correction) >= int(waited * 1000)


def test_many_requests_take_turns(client):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: status(client), range(40))) == {204}


def test_outside_firecracker_the_service_is_left_alone(metadata, start_hosted):
    metadata.publish(token="one")
    client = start_hosted("-isnotfc").client
    client.init(accessToken="two")
    client.run("sleep 0.2")  # Four times the delay of a poll.
    assert metadata.requests == []
