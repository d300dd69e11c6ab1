"""The metadata service: the ids, the token's hash, and the route to it."""

import contextlib
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from api.host.mocks import SESSION, seconds_ago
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


def test_no_document_is_no_hash_and_no_failure(metadata, start_hosted, iptables):
    client = start_hosted().client
    client.init()
    client.init(accessToken="one")
    assert iptables() == []
    metadata.publish("late", token="one")
    wait_until(lambda: sandbox_id(client) == "late")


@pytest.mark.parametrize(
    ("method", "reply"),
    [
        ("GET", (200, "null")),
        ("GET", (200, "{}")),
        ("GET", (500, '{"instanceID":"wrong"}')),
        ("PUT", (400, SESSION)),
    ],
)
def test_the_ids_stay_and_polling_goes_on_without_a_document(client, metadata, method, reply):
    client.init()
    answer = metadata.answer
    metadata.answer = lambda request: reply if request.command == method else answer(request)
    metadata.requests.clear()
    client.init()
    wait_until(lambda: len(metadata.requests) >= 12)
    assert sandbox_id(client) == "first"
    metadata.publish("second")
    metadata.answer = answer
    wait_until(lambda: sandbox_id(client) == "second")


def test_an_error_status_is_a_failed_lookup(client, metadata, iptables):
    answer = metadata.answer
    metadata.answer = lambda request: answer(request) if iptables() else (503, "{}")
    metadata.publish(token="one")
    assert status(client, accessToken="two") == 401
    assert len(iptables()) == 4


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


def test_a_caller_that_leaves_before_its_lookup_is_dropped(client, metadata):
    with stall_in_lookup(client, metadata) as first, send_init(client) as second:
        wait_until(lambda: len(metadata.requests) == 2, "the slow lookup to be begun again")
        with send_init(client, envVars={"A": "1"}) as third:
            third.socket.shutdown(socket.SHUT_WR)
            assert third.read_response().status == 503
        metadata.gate.set()
        assert first.read_response().status == second.read_response().status == 204
    assert "A" not in client.get("/envs").json()


def test_the_host_does_not_wait_behind_strangers(client, metadata):
    metadata.publish(token="one")
    client.init(accessToken="one")
    metadata.gate.clear()
    with contextlib.ExitStack() as stack:
        strangers = [stack.enter_context(send_init(client, accessToken="x")) for _ in range(300)]
        assert status(client.using(timeout=5), accessToken="one") == 204
        metadata.gate.set()
        assert {each.read_response().status for each in strangers} == {401}


def test_strangers_cannot_flood_the_log(metadata, start_hosted):
    metadata.publish(token="one")
    daemon = start_hosted("-verbose")
    began = time.monotonic()
    for _ in range(200):
        assert daemon.client.post("/init", "rubbish").status == 400
    seconds = time.monotonic() - began
    daemon.client.init(accessToken="one", cpuCount=0)
    wait_until(lambda: "the CPU count was refused" in daemon.output)
    assert 0 < daemon.output.count('"message":"/init failed"') <= 10 * (seconds + 2)


def test_a_new_token_shares_its_lookup_with_strangers(client, metadata):
    metadata.publish(token="one")
    with contextlib.ExitStack() as stack:
        strangers = [stack.enter_context(stall_in_lookup(client, metadata, accessToken="x"))]
        strangers += [stack.enter_context(send_init(client, accessToken="x")) for _ in range(300)]
        host = stack.enter_context(send_init(client, accessToken="one"))
        client.get("/health")
        metadata.gate.set()
        assert host.read_response().status == 204
        lookups = sum(each.command == "PUT" for each in metadata.requests)
        assert {each.read_response().status for each in strangers} == {401}
    assert lookups < 10


@pytest.mark.parametrize("is_answered", [True, False], ids=["late", "lost_in_a_snapshot"])
def test_a_lookup_from_before_the_request_is_not_used(client, metadata, is_answered):
    answer, has_read, may_send = metadata.answer, threading.Event(), threading.Event()

    def hold_the_first_document(request):
        reply = answer(request)
        if request.command == "GET" and not has_read.is_set():
            has_read.set()
            may_send.wait()
        return reply

    metadata.publish(token="old")
    metadata.answer = hold_the_first_document
    with send_init(client, accessToken="x"):
        has_read.wait()
        metadata.publish(token="new")
        patient = client.using(timeout=5)
        with (
            send_init(patient, accessToken="old") as old,
            send_init(patient, accessToken="new") as new,
        ):
            client.get("/health")
            if is_answered:
                may_send.set()
            assert (old.read_response().status, new.read_response().status) == (401, 204)
    may_send.set()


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
