"""Log export to the collector that the metadata names."""

import json
import re
import socket
import subprocess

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
    client.call("Remove", {"path": f"/tmp/{mark}"})


def marks(collector):
    found = (re.search(r"mark\d+", json.dumps(each)) for each in collector.records)
    return [each[0] for each in found if each]


def test_records_wait_for_an_address_and_go_in_order(metadata, collector, start_hosted):
    client = start_hosted().client
    for number in range(20):
        log(client, f"mark{number}")
    metadata.publish("sbx", address=collector.url)
    record = collector.wait_for("mark19")
    assert marks(collector) == [f"mark{number}" for number in range(20)]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", record["timestamp"])
    assert record.items() >= {"level": "debug", "instanceID": "sbx", "envID": "tpl"}.items()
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


def test_a_warning_that_the_collector_gets_is_not_repeated_on_stderr(daemon, client, collector):
    collector.status = 400
    assert client.post("/init", json={"caBundle": "rubbish"}).status == 400
    collector.wait_for("/init failed")
    # The complaint about that 400 reaches stderr after any line for the warning itself.
    wait_until(lambda: "cannot export" in daemon.output)
    assert "/init failed" not in daemon.output


def test_records_share_a_connection_and_none_is_lost(client, collector):
    for number in range(300):
        log(client, f"mark{number}")
    collector.wait_for("mark299")
    assert marks(collector) == [f"mark{number}" for number in range(300)]
    assert len({each.client_address for each in collector.requests}) == 1


@pytest.mark.parametrize(
    ("head", "closes"),
    [
        ("HTTP/1.1 204 No Content\r\n\r\n", False),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", False),
        ("HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n" + "x" * 999, False),
        ("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n", True),
        ("HTTP/1.1 204 No Content\r\n\r\n", True),
        ("HTTP/1.0 200 OK\r\n\r\nok", True),
    ],
    ids=["empty", "chunked", "long", "announced_close", "silent_close", "http_1.0"],
)
def test_each_record_arrives_once_however_the_collector_answers(
    metadata, collector, start_hosted, head, closes
):
    collector.gate.clear()
    collector.head = lambda *_: head
    collector.closes = closes
    metadata.publish(address=collector.url)
    daemon = start_hosted()
    for number in range(30):
        log(daemon.client, f"mark{number}")
    collector.gate.set()
    collector.wait_for("mark29")
    assert marks(collector) == [f"mark{number}" for number in range(30)]
    assert "cannot export" not in daemon.output


def test_a_connection_that_broke_while_idle_costs_no_record(client, collector):
    collector.requests[-1].connection.shutdown(socket.SHUT_RDWR)
    log(client, "mark1")
    collector.wait_for("mark1")


def connections(collector):
    """The daemon's sockets to the collector, in any state."""
    return subprocess.check_output(["ss", "-Htan", "dst", collector.address], text=True)


@pytest.mark.parametrize("query", ["", "?maxWaitMs=5000"])
def test_a_freeze_leaves_no_connection(client, collector, query):
    assert "ESTAB" in connections(collector)
    client.post("/freeze" + query)
    assert connections(collector) == ""
    log(client, "mark1")  # The host runs commands between the freeze and the snapshot.
    collector.wait_for("mark1")
    wait_until(lambda: connections(collector) == "", timeout=3)

    client.init()
    for mark in "mark2", "mark3":
        log(client, mark)
        collector.wait_for(mark)
    assert collector.requests[-1].client_address == collector.requests[-2].client_address


def test_init_drops_a_connection_that_may_be_from_a_snapshot(client, collector):
    earlier = collector.requests[-1].client_address

    def is_new():
        client.init()
        collector.requests.clear()
        log(client, "mark1")
        collector.wait_for("mark1")
        return collector.requests[-1].client_address != earlier

    wait_until(is_new, timeout=3)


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
    client.post("/freeze?maxWaitMs=5000")  # A new connection sends nothing ahead.
    collector.gate.clear()
    log(client, "mark1")
    collector.wait_for("mark1")
    log(client, "mark2")
    assert client.post("/freeze" + query).status in (200, 204)
    collector.gate.set()
    log(client, "mark3")
    collector.wait_for("mark3")
    assert marks(collector) == ["mark1", "mark3"]
