"""Limits that take minutes to reach, and so run beside the soak."""

import contextlib
import select
import time

import pytest

from api.process.helpers import detach, fails_with, send, wait_for_end
from api.upgrade.test_pause import stopped

HEAD_SECONDS = 60
# Longer than the freeze watchdog, and than an unseen ending is kept.
PAUSE_SECONDS = 605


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


@pytest.mark.timeout(PAUSE_SECONDS + 120)
@pytest.mark.release_only
def test_a_long_pause_neither_thaws_nor_expires_an_ending(client, daemon):
    ended = client.start("read; exit 7")
    detach(daemon, ended)
    send(client, ended, b"\n")
    wait_for_end(client, ended)
    assert client.post("/freeze").status == 204
    with stopped(daemon):
        time.sleep(PAUSE_SECONDS)
    assert client.attach(pid=ended.pid).wait().exit_code == 7
    with fails_with("unavailable"):
        client.run("true")
