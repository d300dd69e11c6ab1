"""SendInput, CloseStdin and StreamInput."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from api.process.helpers import (
    MIB,
    TERMINAL,
    close_stdin,
    encode,
    fails_with,
    kill,
    listed,
    send,
)

# Shows that input has begun to arrive, and then takes no more until /tmp/go exists.
RELUCTANT = "head -c1 >/dev/null; echo begun; until [ -e /tmp/go ]; do sleep .02; done; "


@pytest.fixture
def pool(network):
    pool = ThreadPoolExecutor(8)
    yield pool
    pool.shutdown(wait=False)


def test_input_is_written_in_order_and_closing_may_be_repeated(client, each_codec):
    pieces = [b"a", b"", os.urandom(2 * MIB), b"\0z"]
    process = client.start("sha256sum; exec sleep 99")
    for piece in pieces:
        assert send(client, process, piece) == {}
    assert close_stdin(client, process) == close_stdin(client, process) == {}
    process.read_until(hashlib.sha256(b"".join(pieces)).hexdigest().encode())
    with fails_with("failed_precondition", "closed"):
        send(client, process, b"late")


def test_without_stdin_there_is_the_null_device(client):
    process = client.start("readlink /proc/self/fd/0; exec sleep 99", stdin=False)
    process.read_until(b"/dev/null\n")
    with fails_with("failed_precondition"):
        send(client, process, b"x")


def test_the_wrong_kind_of_channel_is_refused(client):
    plain, terminal = client.start(["cat"]), client.start(["cat"], pty=TERMINAL)
    with fails_with("failed_precondition", "no terminal"):
        send(client, plain, b"x", "pty")
    with fails_with("failed_precondition", "no terminal"):
        client.call("Update", {"process": {"pid": plain.pid}, "pty": TERMINAL})
    with fails_with("failed_precondition", "has a terminal"):
        send(client, terminal, b"x")
    with fails_with("failed_precondition", "Ctrl-D"):
        close_stdin(client, terminal)
    with fails_with("unimplemented"):
        client.call("SendInput", {"process": {"pid": plain.pid}})


def test_a_full_pipe_blocks_no_other_call_and_a_kill_fails_its_input(client, pool):
    process = client.start(RELUCTANT)
    sending = pool.submit(send, client, process, bytes(10 * MIB))
    process.read_until(b"begun")
    assert listed(client) == [process.pid]
    assert not sending.done()
    kill(client, process)
    with fails_with("not_found"):
        sending.result()
    assert process.wait().end["status"] == "signal: killed"


def test_closing_waits_for_the_input_before_it(client, sandbox, pool):
    process = client.start(RELUCTANT + "wc -c")
    sending = pool.submit(send, client, process, bytes(MIB + 1))
    process.read_until(b"begun")
    # That it times out shows that it is queued; it takes effect all the same.
    with fails_with("deadline_exceeded"):
        client.call("CloseStdin", {"process": {"pid": process.pid}}, {"Connect-Timeout-Ms": 200})
    sandbox.write("/tmp/go", "")
    assert sending.result() == {}
    assert process.wait().stdout == b"begun\n%d\n" % MIB


def test_a_broken_pipe_is_not_found(client):
    process = client.start("exec <&-; echo closed; exec sleep 99").read_until(b"closed")
    for _ in range(2):
        with fails_with("not_found", "no longer reads"):
            send(client, process, b"x")


def test_a_terminal_that_nobody_has_open_is_not_found(client):
    script = "stty raw; echo ready; exec sleep 99 <&- >&- 2>&-"
    process = client.start(script, pty=TERMINAL).read_until(b"ready", "pty")
    with fails_with("not_found"):
        send(client, process, bytes(MIB), "pty")
    assert listed(client) == [process.pid]


@pytest.mark.heavy
def test_the_queue_has_a_limit(client, pool):
    client.codec = "proto"
    process = client.start(["sleep", "99"])
    calls = as_completed([pool.submit(send, client, process, bytes(24 * MIB)) for _ in range(3)])
    with fails_with("resource_exhausted", str(64 * MIB)):
        next(calls).result()
    kill(client, process)
    assert [call.exception().code for call in calls] == ["not_found", "not_found"]


def open_input(client, process):
    stream = client.client_stream("StreamInput")
    stream.send({"start": {"process": {"pid": process.pid}}})
    return stream


def data(content):
    return {"data": {"input": {"stdin": encode(content)}}}


def test_each_streamed_message_acts_at_once_and_stdin_stays_open(client, each_codec):
    process = client.start(["cat"])
    stream = open_input(client, process)
    for word in b"one", b"two":
        stream.send(data(word))
        stream.send({"keepalive": {}})
        process.read_until(word)
    assert stream.finish() == {}
    send(client, process, b"three")
    assert process.read_until(b"three").stdout == b"onetwothree"


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ({"start": {"process": {"pid": 1}}}, "not_found"),
        ({"start": {}}, "unimplemented"),
        (data(b"early"), "invalid_argument"),
        ({}, "unimplemented"),
    ],
)
def test_a_bad_streamed_message_is_answered_at_once(client, message, code):
    stream = client.client_stream("StreamInput")
    stream.send(message)
    with fails_with(code):
        next(stream)


def test_streaming_to_a_process_that_has_ended(client):
    process = client.start(["head", "-c1"])
    stream = open_input(client, process)
    stream.send(data(b"a"))
    process.wait()
    stream.send(data(b"b"))
    with fails_with("not_found"):
        next(stream)


def test_a_streamed_message_is_written_whole_although_its_client_leaves(client, sandbox):
    process = client.start(RELUCTANT + "wc -c")
    stream = open_input(client, process)
    stream.send(data(bytes(MIB + 1)))
    process.read_until(b"begun")
    stream.connection.reset()
    sandbox.write("/tmp/go", "")
    close_stdin(client, process)
    assert process.wait().stdout == b"begun\n%d\n" % MIB
