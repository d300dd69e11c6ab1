"""Log export to the collector that the metadata names."""

import json
import re

import pytest

from support.waiting import wait_until


@pytest.fixture
def daemon(metadata, collector, start_hosted):
    metadata.publish("sbx", address=collector.url)
    daemon = start_hosted()
    collector.wait_for("listening")
    return daemon


def log(client, mark):
    """Makes the daemon write one record with the mark in it."""
    assert client.post("/init", json.dumps({"envVars": {mark: 0}})).status == 400


def marks(collector):
    return re.findall(r"mark\d+", json.dumps(collector.records))


def test_records_wait_for_an_address_and_go_in_order(metadata, collector, start_hosted):
    client = start_hosted().client
    for number in range(20):
        log(client, f"mark{number}")
    metadata.publish("sbx", address=collector.url)
    record = collector.wait_for("mark19")
    assert marks(collector) == [f"mark{number}" for number in range(20)]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", record["timestamp"])
    assert record.items() >= {"level": "warn", "instanceID": "sbx", "envID": "tpl"}.items()
    assert {(each.path, each.headers["Content-Type"]) for each in collector.requests} == {
        ("/logs", "application/json")
    }


def test_records_follow_the_sandbox_and_hold_no_secret(client, metadata, collector):
    metadata.publish("fork", token="hush-token")
    metadata.document["address"] = collector.url
    client.init(accessToken="hush-token", envVars={"A": "hush-default"})
    wait_until(lambda: client.get("/envs").json()["E2B_SANDBOX_ID"] == "fork")
    assert client.run("echo $A $B", envs={"B": "hush-own"}).stdout == b"hush-default hush-own\n"
    log(client, "mark1")
    assert collector.wait_for("mark1")["instanceID"] == "fork"
    assert collector.wait_for("process_start")
    assert "hush" not in json.dumps(collector.records)


def test_a_refused_record_is_dropped_with_one_complaint(daemon, client, collector):
    collector.status = 400
    for mark in "mark1", "mark2", "mark3":
        log(client, mark)
    collector.wait_for("mark3")
    assert marks(collector) == ["mark1", "mark2", "mark3"]
    wait_until(lambda: "cannot export" in daemon.output)
    complaints = [line for line in daemon.output.splitlines() if "cannot export" in line]
    assert complaints == ["envd: cannot export logs: the collector answered 400"]


def test_an_unusable_address_is_named(metadata, start_hosted):
    metadata.publish(address="https://127.0.0.1/logs")
    daemon = start_hosted()
    wait_until(lambda: "'https://127.0.0.1/logs' is not an http URL" in daemon.output)


def test_a_freeze_sends_what_is_queued(client, collector):
    collector.gate.clear()
    for number in range(10):
        log(client, f"mark{number}")
    with client.connection() as connection:
        connection.send_request("POST", "/freeze?maxWaitMs=5000", {}, b"")
        collector.gate.set()
        assert connection.read_response().status == 200
    assert len(marks(collector)) == 10


@pytest.mark.parametrize("query", ["", "?maxWaitMs=50"])
def test_a_freeze_drops_what_it_has_no_time_for(client, collector, query):
    collector.gate.clear()
    log(client, "mark1")
    collector.wait_for("mark1")
    log(client, "mark2")
    assert client.post("/freeze" + query).status in (200, 204)
    collector.gate.set()
    log(client, "mark3")
    collector.wait_for("mark3")
    assert marks(collector) == ["mark1", "mark3"]
