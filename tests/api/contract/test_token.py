"""What /init sets up: the token, signed URLs and default variables."""

import base64
import hashlib

import pytest

from api.contract.expected import PLAIN_TEXT, TEXT, assert_answer, assert_rest_error

NOTE = "docs/note.txt"
TOKEN = "opensesame"


def sign(text):
    return "v1_" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")


@pytest.fixture
def stranger(user):
    """A client without the token that the daemon now has."""
    user.init(accessToken=TOKEN, defaultUser="user")
    return user.using(token=None, user=None)


def test_init_sets_the_variables(client, sandbox):
    response = client.post("/init", json={"accessToken": TOKEN, "envVars": {"NAME": "value"}})
    version = sandbox.sh("envd -isnotfc -version").strip()
    assert_answer(response, 204, {"Cache-Control": "no-store", "X-Envd-Version": version})

    response = client.using(token=TOKEN).get("/envs")
    assert_answer(response, 200, {"Cache-Control": "no-store", "Content-Type": "application/json"})
    assert response.json() == {"NAME": "value", "E2B_SANDBOX": "false"}


def test_a_call_needs_the_token(stranger):
    assert_rest_error(stranger.post("/process.Process/List", json={}), 401)


def test_init_refuses_another_token(stranger):
    response = stranger.post("/init", json={"accessToken": "other"})
    assert_answer(response, 401, {"Content-Type": PLAIN_TEXT, "X-Envd-Version": TEXT})


def test_a_signature_stands_in_for_the_token(stranger):
    query = {"path": NOTE, "signature": sign(f"{NOTE}:read::{TOKEN}")}
    response = stranger.get("/files", query=query)
    assert (response.status, response.body) == (200, b"hello")


@pytest.mark.parametrize(
    ("query", "token", "message"),
    [
        ({}, None, TEXT),
        ({}, "wrong", TEXT),
        ({"signature": sign(f"{NOTE}:write::{TOKEN}")}, None, "invalid signature"),
        (
            {"signature": sign(f"{NOTE}:read::{TOKEN}:5"), "signature_expiration": 5},
            None,
            "signature is already expired",
        ),
    ],
)
def test_refused_downloads(stranger, query, token, message):
    response = stranger.using(token=token).get("/files", query={"path": NOTE, **query})
    assert_rest_error(response, 401, message)
