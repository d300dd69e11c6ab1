"""What passes through a forwarded port: bytes, ends, resets, bursts and overload."""

import contextlib
import fcntl
import random
import resource
import select
import socket
import struct
import termios
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from api.ports.helpers import (
    assert_reachable,
    assert_talks,
    connected,
    listen,
    only_steered,
    read_to_end,
    reset,
    wait_for_forward,
)
from support.waiting import wait_until

MIB = 1 << 20
BLOCK = random.Random(0).randbytes(MIB)
FEW_DESCRIPTORS = {"nofile": (128, 128)}


@pytest.fixture
def server(peer, daemon):
    with listen("127.0.0.1", 3000, backlog=5) as server:
        wait_for_forward(3000)
        yield server


@pytest.fixture(params=["inwards", "outwards"])
def ends(request, peer, server):
    """A sender and a receiver, each way round."""
    with connected(peer, server) as (outside, inside):
        yield (outside, inside) if request.param == "inwards" else (inside, outside)


def send_blocks(connection, count):
    checksum = 0
    for number in range(count):
        block = struct.pack("Q", number) + BLOCK[8:]
        checksum = zlib.crc32(block, checksum)
        connection.sendall(block)
    connection.shutdown(socket.SHUT_WR)
    return count * MIB, checksum


def receive_blocks(connection, piece_size):
    size = checksum = 0
    while piece := connection.recv(piece_size):
        size, checksum = size + len(piece), zlib.crc32(piece, checksum)
    return size, checksum


def assert_exchanges(one, other, mebibytes):
    """Both send at once, in large writes, and are read in small ones."""
    with ThreadPoolExecutor(4) as pool:
        sent = [pool.submit(send_blocks, end, mebibytes) for end in (one, other)]
        received = [pool.submit(receive_blocks, end, 6000) for end in (other, one)]
        assert [each.result() for each in received] == [each.result() for each in sent]


def fill(connection):
    """Writes until nothing on the way has room, and returns how much that took."""
    total = 0
    while select.select([], [connection], [], 0.2)[1]:
        total += connection.send(BLOCK)
        assert total < 256 * MIB, "the relay goes on reading"
    return total


def assert_rests(daemon):
    """A daemon that spins is never found asleep with its processor time unchanged."""

    def is_resting():
        before = daemon.cpu_seconds()
        time.sleep(0.02)
        return daemon.cpu_seconds() == before and daemon.status("State").startswith("S")

    wait_until(is_resting, timeout=5)


def relay_descriptors(daemon):
    return sum(name.startswith(("socket:", "pipe:")) for name in daemon.descriptors().values())


def test_bytes_pass_both_ways_at_once(peer, server):
    with connected(peer, server) as ends:
        assert_exchanges(*ends, mebibytes=32)


@only_steered
@pytest.mark.heavy
def test_a_gibibyte_each_way_in_constant_memory(peer, server, daemon):
    daemon.reset_peak_memory()
    before = daemon.memory()
    with connected(peer, server) as ends:
        assert_exchanges(*ends, mebibytes=1024)
    assert daemon.memory("VmHWM") - before < MIB // 2


def test_a_reader_that_stops_holds_up_its_writer_alone(peer, server, daemon, ends):
    sender, receiver = ends
    total = fill(sender)
    assert_rests(daemon)
    assert_reachable(peer, server)
    sender.close()
    assert len(read_to_end(receiver)) == total


def test_a_half_close_passes(daemon, ends):
    asker, answerer = ends
    asker.sendall(b"question")
    asker.shutdown(socket.SHUT_WR)
    assert read_to_end(answerer) == b"question"
    assert_rests(daemon)
    answerer.sendall(b"answer")
    answerer.close()
    assert read_to_end(asker) == b"answer"


def test_a_reset_passes(ends):
    leaver, stayer = ends
    reset(leaver)
    with pytest.raises(ConnectionResetError):
        stayer.recv(1)


def test_last_words_arrive_before_the_reset(ends):
    leaver, stayer = ends
    fill(stayer)
    leaver.sendall(BLOCK[:20_000])
    wait_until(lambda: fcntl.ioctl(leaver, termios.TIOCOUTQ, bytes(4)) == bytes(4))
    reset(leaver)
    received = b""
    with pytest.raises(ConnectionResetError):
        while piece := stayer.recv(MIB):
            received += piece
    assert received == BLOCK[:20_000]


def test_a_reset_reaches_a_writer_that_never_reads(ends):
    leaver, stayer = ends
    fill(leaver)
    fill(stayer)
    reset(leaver)
    with pytest.raises(ConnectionResetError):
        stayer.sendall(BLOCK * 64)


def test_writing_to_one_who_has_closed_fails(ends):
    leaver, stayer = ends
    leaver.close()
    assert stayer.recv(1) == b""
    with pytest.raises(ConnectionError):
        stayer.sendall(BLOCK * 64)


def test_an_urgent_byte_passes_in_line(ends):
    sender, receiver = ends
    sender.sendall(b"before")
    sender.send(b"!", socket.MSG_OOB)
    sender.sendall(b"after")
    sender.close()
    assert read_to_end(receiver) == b"before!after"


def test_a_stopped_daemon_does_not_pass_for_the_end(daemon, ends):
    assert_talks(*ends)
    daemon.stop()
    with pytest.raises(ConnectionResetError):
        ends[0].recv(1)


def test_a_client_is_reset_if_the_server_leaves_before_accepting(peer, server):
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(peer.connect(3000)) for _ in range(20)]
        server.close()
        for client in clients:
            with pytest.raises(ConnectionResetError):
                client.recv(1)


def test_a_burst_is_all_served_through_a_backlog_of_five(peer, server, daemon):
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    before = relay_descriptors(daemon)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(peer.connect(3000)) for _ in range(1000)]
        for number, client in enumerate(clients):
            client.sendall(b"%d" % number)
        for _ in clients:
            with server.accept()[0] as connection:
                connection.sendall(b"served " + connection.recv(100))
        answers = [read_to_end(client) for client in clients]
    assert answers == [b"served %d" % number for number in range(1000)]
    wait_until(lambda: relay_descriptors(daemon) <= before, "the relays to be freed")


def connect_until_shed(stack, peer, server):
    pairs = []
    while True:
        try:
            outside = stack.enter_context(peer.connect(3000))
        except ConnectionResetError:
            return pairs
        if outside in select.select([outside, server], [], [])[0]:
            with pytest.raises(ConnectionResetError):
                outside.recv(1)
            return pairs
        pairs.append((outside, stack.enter_context(server.accept()[0])))


@pytest.mark.daemon(rlimits=FEW_DESCRIPTORS)
def test_connections_are_shed_when_descriptors_run_out(peer, server, daemon, client):
    with contextlib.ExitStack() as stack:
        pairs = connect_until_shed(stack, peer, server)
        assert len(pairs) > 20
        assert max(daemon.descriptors()) < 128 - 32
        assert_rests(daemon)
        assert client.get("/health").status == 204
        client.init()
        # There is none to spare for a pipe, either.
        assert_exchanges(*pairs[0], mebibytes=8)
    wait_until(lambda: len(daemon.descriptors()) < 40)
    assert_reachable(peer, server)


@pytest.mark.daemon(rlimits=FEW_DESCRIPTORS)
def test_a_client_waits_while_there_is_no_descriptor_at_all(peer, server, daemon):
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, 128))
    with peer.connect(3000) as outside:
        assert_rests(daemon)
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (128, 128))
        with server.accept()[0] as inside:
            assert_talks(outside, inside)
