"""Routing, CORS, and what an RPC's headers must say."""

import pytest

from api.contract.expected import (
    PLAIN_TEXT,
    TEXT,
    assert_answer,
    assert_connect_error,
    assert_fails,
)
from support.connect import envelope

LIST = "/process.Process/List"
START = "/process.Process/Start"
STAT = "/filesystem.Filesystem/Stat"

NOT_FOUND = {"Content-Type": PLAIN_TEXT, "X-Content-Type-Options": "nosniff"}
ORIGIN = {"Origin": "https://site.test"}
GRPC_WEB = "application/grpc-web+json"


def items(header):
    return {item.strip() for item in header.split(",")}


@pytest.mark.parametrize(
    ("method", "path", "status", "headers"),
    [
        ("GET", "/health", 204, {"Cache-Control": "no-store"}),
        ("GET", "/unknown", 404, NOT_FOUND),
        ("GET", LIST, 405, {"Allow": "POST"}),
        ("POST", "/process.Process/Unknown", 404, NOT_FOUND),
    ],
)
def test_routes(client, method, path, status, headers):
    response = client.request(method, path, json={} if method == "POST" else None)
    assert_answer(response, status, headers)


def test_a_preflight_allows_what_was_asked(client):
    asked = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "content-type,x-access-token",
    }
    allowed = {
        "Access-Control-Allow-Origin": "*",
        "Access-Control-Allow-Methods": "POST",
        "Access-Control-Allow-Headers": "content-type,x-access-token",
        "Access-Control-Max-Age": "7200",
    }
    assert_answer(client.request("OPTIONS", "/files", headers=ORIGIN | asked), 204, allowed)


def test_a_page_may_read_the_answer_and_its_headers(client):
    response = client.get("/health", headers=ORIGIN)
    assert_answer(response, 204, {"Access-Control-Allow-Origin": "*", "Cache-Control": "no-store"})
    assert items(response.headers["Access-Control-Expose-Headers"]) >= {
        "Cache-Control",
        "Grpc-Message",
        "Grpc-Status",
        "Grpc-Status-Details-Bin",
        "Location",
        "X-Content-Type-Options",
    }


@pytest.mark.parametrize(
    ("path", "sent", "connect_prefix"),
    [(LIST, "text/plain", ""), (START, "application/json", "connect+")],
)
def test_a_wrong_content_type_is_told_the_right_ones(client, path, sent, connect_prefix):
    response = client.post(path, b"{}", headers={"Content-Type": sent})
    assert response.status == 415
    assert items(response.headers["Accept-Post"]) == {
        f"application/{prefix}{codec}"
        for prefix in [connect_prefix, "grpc+", "grpc-web+"]
        for codec in ["proto", "json", "json; charset=utf-8"]
    } | {"application/grpc", "application/grpc-web"}


@pytest.mark.parametrize(
    ("body", "headers", "code"),
    [(b'{"path":', {}, "invalid_argument"), (b"{}", {"Content-Encoding": "br"}, "unimplemented")],
)
def test_a_request_that_cannot_be_read(client, body, headers, code):
    response = client.post(STAT, body, headers={"Content-Type": "application/json", **headers})
    assert_connect_error(response, code)


def test_an_unknown_user(client):
    assert_fails(lambda: client.using(user="ghost").call("Stat", {"path": "/"}), "unauthenticated")


def test_a_unary_reply(client):
    response = client.post(LIST, json={})
    assert_answer(response, 200, {"Content-Type": "application/json"})
    assert response.json() == {}


def test_a_streams_headers(client):
    with client.stream("Start", {"process": {"cmd": "true"}}) as stream:
        assert stream.response.status == 200
        assert stream.response.headers["Content-Type"] == "application/connect+json"
        assert stream.response.headers["Connect-Accept-Encoding"] == "gzip"


def test_grpc_web_ends_a_reply_with_its_status(client):
    response = client.post(LIST, envelope(b"{}"), headers={"Content-Type": GRPC_WEB})
    assert_answer(response, 200, {"Content-Type": GRPC_WEB, "Grpc-Accept-Encoding": "gzip"})
    assert response.body == envelope(b"{}") + envelope(b"grpc-status: 0\r\n", flags=0x80)


def test_grpc_web_puts_an_early_error_in_the_headers(client):
    request = envelope(b'{"path": "/missing"}')
    response = client.post(STAT, request, headers={"Content-Type": GRPC_WEB})
    headers = {"Content-Type": GRPC_WEB, "Grpc-Accept-Encoding": "gzip"}
    assert_answer(response, 200, headers | {"Grpc-Status": "5", "Grpc-Message": TEXT})
    assert response.body == b""
