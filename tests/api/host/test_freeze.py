"""Freezes without cgroups, where only the start gate moves. tests/guest/ has the real ones."""

import concurrent.futures
import json

import pytest

from support.connect import RpcError
from support.hanging_mount import HangingMount

NOTHING_DONE = {
    "mode": "legacy",
    "truncated": False,
    **dict.fromkeys(["visited", "allowlisted", "preFrozen", "requested", "frozen"], 0),
    **dict.fromkeys(["notFrozen", "failed", "vanished", "unobservable", "sweepMs", "waitMs"], 0),
}


def can_start(client):
    try:
        return client.run("true").exit_code == 0
    except RpcError as error:
        if error.code != "unavailable":
            raise
        return False


def test_a_freeze_refuses_starts_until_it_is_undone(client, daemon):
    assert client.post("/freeze").status == 204
    assert not can_start(client)
    assert daemon.children() == []
    assert client.run("echo exempt", tag="_system").stdout == b"exempt\n"
    assert client.post("/unfreeze").status == 204
    assert can_start(client)


def test_a_freeze_that_waits_reports_every_figure(client):
    response = client.post("/freeze?maxWaitMs=1500&mode=hierarchy")
    assert (response.status, response.headers["Cache-Control"]) == (200, "no-store")
    assert response.json() == NOTHING_DONE | {"requested": 2, "unobservable": 2}


def test_the_query_is_checked_before_anything_is_frozen(client):
    for query in ["maxWaitMs=soon", "maxWaitMs=1.5", "maxCgroups=", f"maxCgroups={2**63}"]:
        response = client.post(f"/freeze?{query}")
        assert (response.status, response.text.split()[0]) == (400, query.split("=")[0])
    assert can_start(client)
    assert client.post("/freeze?maxWaitMs=-1&maxCgroups=0&mode=other").status == 204


def test_init_thaws_unless_it_is_told_to_skip(client):
    client.post("/freeze")
    assert client.post("/init", json={"thaw": "skip"}).headers["X-Envd-Thaw"] == "skip"
    assert not can_start(client)
    client.init()
    assert can_start(client)


def test_a_refused_init_does_not_thaw(client):
    client.init(accessToken="secret")
    client.post("/freeze")
    assert client.post("/init", json={"accessToken": "other"}).status == 401
    assert not can_start(client)


def test_a_late_init_cannot_undo_a_newer_freeze(client):
    with client.connection() as late:
        late.send_head("POST", "/init", {"Expect": "100-continue", "Content-Length": 2})
        assert late.read_head().startswith("HTTP/1.1 100")
        client.post("/freeze")
        late.send("{}")
        assert late.read_response().status == 204
    assert not can_start(client)


def test_a_freeze_gives_up_on_a_start_that_is_stuck(client, sandbox):
    with concurrent.futures.ThreadPoolExecutor() as pool, HangingMount(sandbox, "/mnt/x") as mount:
        pool.submit(client.run, "true", cwd="/mnt/x/lookup")
        mount.wait_for_stuck(1)
        response = client.post("/freeze?maxWaitMs=1500&mode=hierarchy")
        assert response.json() == NOTHING_DONE | {"mode": "hierarchy", "failed": 2}
        assert can_start(client)
        mount.release()


def test_the_hosts_routes_need_the_token_and_their_exact_path(client):
    client.init(accessToken="secret")
    for path in ["/freeze", "/unfreeze", "/collapse", "/upgrade"]:
        assert client.using(token=None).post(path).status == 401
        assert client.get(path).status == 405
        for disguise in [path.upper(), f"{path}/", f"{path};x", f"/%{ord(path[1]):x}{path[2:]}"]:
            assert client.post(disguise).status == 404, disguise


def test_without_cgroups_the_memory_header_is_partial(client):
    header = client.post("/init", "rubbish").headers["X-Envd-Memory"]
    assert json.loads(header) == {"request": 0, "low": 0, "floor": 0, "partial": True}


@pytest.mark.release_only
def test_collapse_accounts_for_every_window(client):
    # Input that nobody reads is a large mapping for as long as it is queued.
    sleeper = client.start(["sleep", "600"])
    with client.client_stream("StreamInput") as stream:
        stream.send({"start": {"process": {"pid": sleeper.pid}}})
        stream.send({"data": {"input": {"stdin": bytes(16 << 20)}}})
        response = client.post("/collapse")
    assert (response.status, response.headers["Cache-Control"]) == (200, "no-store")
    figures = response.json()
    assert figures["regions"] > 0
    assert figures["chunks"] > 0
    assert figures["chunks"] == figures["skipped"] + figures["collapsed"] + figures["alreadyHuge"]
