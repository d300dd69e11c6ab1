"""Limits that take a minute to reach, and so run beside the soak."""

import contextlib
import select
import time

import pytest

HEAD_SECONDS = 60


@pytest.mark.heavy
def test_a_trickling_head_is_cut_off_and_an_idle_connection_is_not(client):
    with client.connection() as idle, client.connection() as trickling:
        idle.send_request("GET", "/health", {})
        assert idle.read_response().status == 204

        began = time.monotonic()
        trickling.send("GET /health HTTP/1.1\r\nA: ")
        with contextlib.suppress(ConnectionError):
            while not select.select([trickling.socket], [], [], 1)[0]:
                trickling.send("a")
        assert time.monotonic() - began > HEAD_SECONDS - 1

        idle.send_request("GET", "/health", {})
        assert idle.read_response().status == 204
