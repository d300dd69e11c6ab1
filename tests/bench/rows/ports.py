"""Forwarding of loopback ports."""

import contextlib
import itertools
import random
import time

from support.network import GUEST_ADDRESS

from ..results import Row
from ..rig import DRIVER, LOOPBACK
from ..runner import ACTIVE_PERIOD
from ..table import quantity

SOURCE_PORT = 8003
SOCAT_PORT = 8004
FIRST_LISTEN_PORT = 10_000


def run_a_command(rig):
    with rig.client() as client:
        client.run(["/bin/true"])


def listen(runner):
    rounds = 3 if runner.quick else 21
    ports = itertools.count(FIRST_LISTEN_PORT)
    last_command = {}

    def idle(rig):
        time.sleep(random.uniform(0, 0.6))  # So as not to fall in step with the scans.
        return rig.drive("listen", 1, GUEST_ADDRESS, next(ports))[0]

    def active(rig):
        if time.monotonic() > last_command.get(rig, 0) + ACTIVE_PERIOD - 1:
            run_a_command(rig)
            last_command[rig] = time.monotonic()
        return idle(rig)

    runner.let_settle()
    runner.measure(Row("listen() to forwarded, idle", "seconds", at_most=0.3), idle, rounds=rounds)
    row = Row("listen() to forwarded, after activity", "seconds", at_most=0.03)
    runner.measure(row, active, rounds=rounds)
    runner.health_during("listen() to forwarded", active)


def forward(runner):
    size, connections = runner.transfer_size, runner.repeats(1000)

    def byte_rate(rig, port=SOURCE_PORT):
        seconds, length = rig.drive("transfer", GUEST_ADDRESS, port, rig.request("GET", f"/{size}"))
        assert length == size
        return size / seconds

    def connection_rate(rig, address=GUEST_ADDRESS):
        request = rig.request("GET", "/0")
        (seconds,) = rig.drive("reconnect", address, SOURCE_PORT, request, "200 OK", connections)
        return connections / seconds

    socat = f"TCP4-LISTEN:{SOCAT_PORT},reuseaddr,fork", f"TCP4:127.0.0.1:{SOURCE_PORT}"
    with contextlib.ExitStack() as stack:
        stack.enter_context(runner.rigs[0].server(SOCAT_PORT, "socat", *socat))
        for rig in runner.rigs:
            stack.enter_context(rig.server(SOURCE_PORT, DRIVER, "source", SOURCE_PORT))
            # Ports are forwarded in the order of their opening.
            rig.drive("listen", 1, GUEST_ADDRESS, FIRST_LISTEN_PORT)

        row = Row(f"Forwarded, {quantity(size, 'bytes')}", "bytes/s", at_least=3, baseline="socat")
        runner.compare_transfer(row, byte_rate, lambda rig: byte_rate(rig, SOCAT_PORT))
        runner.compare(
            Row("Forwarded connections", "per second", at_least=0.42, baseline="direct"),
            connection_rate,
            lambda rig: connection_rate(rig, LOOPBACK),
            operations=connections,
        )
