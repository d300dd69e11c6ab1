"""Positions and exact resume."""

import base64

from api.process.helpers import MIB, TERMINAL, fails_with, numbers, send, wait_for_end
from api.upgrade.helpers import init_after_upgrade, upgrade
from support.connect import Process


def resume(client, pid, position):
    return client.stream("Connect", {"process": {"pid": pid}, "resumeFrom": str(position)})


def follow_from(client, pid, position):
    def without_position(response):
        response["event"].get("data", {}).pop("position", None)
        return response

    return Process(map(without_position, resume(client, pid, position)))


def read_data(stream, at_least):
    """Reads data events, checks their positions, and returns the bytes and the last position."""
    position, pieces = int(next(stream)["event"]["start"]["position"]), []
    for response in stream:
        if data := response["event"].get("data"):
            pieces.append(base64.b64decode(data.get("stdout") or data["stderr"]))
            position += len(pieces[-1])
            assert int(data["position"]) == position
        if sum(map(len, pieces)) >= at_least:
            break
    return b"".join(pieces), position


def test_a_client_that_does_not_ask_sees_no_positions(client):
    stream = client.stream("Start", {"process": {"cmd": "echo"}})
    start, data, _ = (response["event"] for response in stream)
    assert (list(start["start"]), list(data["data"])) == (["pid"], ["stdout"])


def test_every_byte_comes_once_although_connections_die_with_data_in_flight(client, each_codec):
    config = {"cmd": "bash", "args": ["-c", "seq 140000; read"]}
    stream = client.stream("Start", {"process": config, "positions": True, "tag": "count"})
    expected, received = numbers(140000), b""
    while len(received) < len(expected):
        piece, position = read_data(stream, min(100_000, len(expected) - len(received)))
        received += piece
        stream.connection.reset()
        stream = client.stream("Connect", {"process": {"tag": "count"}, "resumeFrom": position})
    assert received == expected


def test_positions_span_both_channels_and_outlast_the_end(client):
    process = client.start("printf abc; read; printf def >&2; read; printf ghi")
    send(client, process.read_until(b"abc"), b"\n")
    send(client, process.read_until(b"def", "stderr"), b"\n")
    process.wait()
    again = follow_from(client, process.pid, 4).wait()
    assert (again.stderr, again.stdout) == (b"ef", b"ghi")
    assert read_data(resume(client, process.pid, 2), 99) == (b"cdefghi", 9)
    assert read_data(resume(client, process.pid, 9), 99) == (b"", 9)
    with fails_with("out_of_range", "has written 9 bytes"):
        next(resume(client, process.pid, 10))


def test_connect_can_ask_for_positions_without_resuming(client):
    process = client.start("echo seen; read").read_until(b"seen\n")
    stream = client.stream("Connect", {"process": {"pid": process.pid}, "positions": True})
    assert next(stream)["event"]["start"] == {"pid": process.pid, "position": "5"}


def test_position_zero_repaints_a_terminal(client):
    process = client.start("echo hello; read", pty=TERMINAL).read_until(b"hello\r\n", "pty")
    process.close()
    follow_from(client, process.pid, 0).read_until(b"hello\r\n", "pty")


def test_a_position_that_was_dropped_says_how_much_is_missing(client):
    process = client.start(["seq", "300000"])
    process.close()
    wait_for_end(client, process)
    oldest = len(numbers(300000)) - MIB
    start = next(resume(client, process.pid, 1000))["event"]["start"]
    assert (int(start["position"]), int(start["missingBytes"])) == (oldest, oldest - 1000)
    assert follow_from(client, process.pid, 1000).wait().stdout == numbers(300000)[oldest:]


def test_positions_and_channels_hold_across_an_upgrade(client):
    client.init()
    process = client.start("seq 300000; read; printf oops >&2; read; printf after")
    send(client, process.read_until(b"300000\n"), b"\n")
    process.read_until(b"oops", "stderr")
    upgrade(client)
    init_after_upgrade(client)

    again = follow_from(client, process.pid, len(process.stdout) - 7)
    send(client, process, b"\n")
    assert (again.wait().stdout, again.stderr) == (b"300000\nafter", b"oops")
