"""What each credential gets on each route, in each protocol and version of HTTP."""

import base64
import hashlib
import json
import re
from urllib.parse import urlencode

import pytest

from support import paths
from support.connect import envelope
from support.http2 import Http2
from support.waiting import wait_until

TOKEN = "right-token"
WRONG_TOKENS = [None, "", "wrong", TOKEN[:-1], TOKEN + "x", TOKEN.upper()]
CONTENT_TYPES = [
    f"application/{name}"
    for name in ["json", "proto", "connect+json", "connect+proto", "grpc", "grpc-web+json"]
]

# Every other route in the daemon's table must need the token.
OPEN = {("GET", "/health"), ("POST", "/init")}
SIGNED = {("GET", "/files"): "read", ("HEAD", "/files"): "read", ("POST", "/files"): "write"}


# Every other route must be refused on root's socket.
ROOT_SOCKET = "/run/e2b/envd.sock"
ON_ROOT_SOCKET = re.compile(r"/health|/files|/files/compose|/.*\..*")


def method_paths():
    for proto in paths.REPOSITORY.glob("proto/*/*.proto"):
        text = proto.read_text()
        service = ".".join(re.findall(r"^(?:package|service) ([\w.]+)", text, re.MULTILINE))
        yield from (f"/{service}/{name}" for name in re.findall(r"\brpc (\w+)\(", text))


def routes():
    """The rows of the route table, with a service's row standing for each of its methods."""
    table = (paths.REPOSITORY / "envd/daemon/routes.c").read_text()
    rows = re.findall(r'\{"(\w+)", "(/[^"]*)"', table)
    assert len(rows) == table.count("HTTP_NEEDS_") > 15
    for method, path in rows:
        if not path.endswith("/"):
            yield method, path
            continue
        service = path.replace("v1alpha", "v1")
        names = [each.removeprefix(service) for each in method_paths() if each.startswith(service)]
        assert names, f"{path} has no methods"
        yield from ((method, path + name) for name in names)


@pytest.fixture(params=["HTTP/1.1", "HTTP/2"])
def send(request, client):
    """send(method, target, token, content type) returns the response."""
    client.init(accessToken=TOKEN)
    with Http2(client) as http2:

        def send(method, target, token, content_type="application/octet-stream"):
            body = envelope(b"") if method == "POST" else None
            headers = {"X-Access-Token": token, "Content-Type": content_type}
            if request.param == "HTTP/2":
                return http2.request(method, target, body, headers)
            return client.request(method, target, body, headers=headers)

        yield send


def signed(operation, path="/tmp/f", username=None, expiration=None, token=TOKEN):
    text = ":".join(map(str, [path, operation, username or "", token, *filter(None, [expiration])]))
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
    query = {"path": path, "username": username, "signature_expiration": expiration}
    return {name: value for name, value in query.items() if value} | {"signature": "v1_" + digest}


def test_every_route_but_two_refuses_a_missing_or_wrong_token(send):
    for method, path in {*routes(), ("GET", "/nope"), ("PUT", "/health")} - OPEN:
        for content_type in CONTENT_TYPES if "." in path else CONTENT_TYPES[:1]:
            for token in WRONG_TOKENS:
                response = send(method, path, token, content_type)
                assert response.status == 401, (method, path, content_type, token)
                if "grpc" in content_type:
                    assert response.headers["grpc-status"] == "16"


def test_a_signature_opens_no_route_but_its_own(send):
    for method, path in set(routes()) - OPEN:
        for operation in {"read", "write"} - {SIGNED.get((method, path))}:
            target = f"{path}?{urlencode(signed(operation))}"
            assert send(method, target, None).status == 401, (method, target)


def test_the_token_opens_every_service_and_health_needs_none(send):
    for method, path in routes():
        if "." in path:
            assert send(method, path, TOKEN, "text/plain").status == 415, path
    assert send("GET", "/envs", TOKEN).status == 200
    assert {send("GET", "/health", token).status for token in WRONG_TOKENS} == {204}


def test_a_signature_covers_its_path_user_and_expiry(send):
    future = 4_000_000_000
    for (method, path), operation in sorted(SIGNED.items(), reverse=True):
        good = signed(operation, username="user", expiration=future)
        bad = "invalid signature"
        for query, token, refusal in [
            (good, None, None),
            (signed(operation), None, None),
            (good | {"signature": "v1_wrong"}, TOKEN, None),
            (good, "wrong", "the access token is wrong"),
            (good | {"path": "/etc/shadow"}, None, bad),
            (good | {"username": "root"}, None, bad),
            (good | {"signature_expiration": future + 1}, None, bad),
            (good | {"signature": good["signature"][:-1]}, None, bad),
            (signed(operation, token=""), None, bad),
            (signed(operation, expiration="never"), None, bad),
            (signed(operation, expiration=5), None, "signature is already expired"),
        ]:
            response = send(method, f"{path}?{urlencode(query)}", token)
            assert response.status == (401 if refusal else 200), (method, query)
            if refusal and method != "HEAD":
                assert response.json() == {"code": 401, "message": refusal}


def test_init_takes_no_other_token_and_does_not_drop_the_one_it_has(client):
    client.init(accessToken=TOKEN)
    for body in [{"accessToken": "other"}, {}]:
        assert client.post("/init", json=body).status == 401
    assert client.using(token=None).get("/envs").status == 401
    assert client.get("/envs").status == 200


def curl_root_socket(sandbox, arguments, user="root"):
    """The status of each request, or 000 if there was no connection."""
    curl = f"curl -s -w '%{{stderr}}%{{http_code}} ' --unix-socket {ROOT_SOCKET}"
    return sandbox.sh(f"{curl} {arguments} 2>&1 >/dev/null || true", user=user).split()


@pytest.mark.parametrize("version", ["--http1.1", "--http2-prior-knowledge"])
def test_roots_socket_serves_the_services_and_none_of_the_hosts_routes(client, sandbox, version):
    client.init(accessToken=TOKEN)
    for method, path in set(routes()):
        asking = "-I" if method == "HEAD" else f"-X {method} -H 'Content-Type: text/plain'"
        (status,) = curl_root_socket(sandbox, f"{version} {asking} http://envd{path}")
        allowed = {"204", "400", "415"} if ON_ROOT_SOCKET.fullmatch(path) else {"403"}
        assert status in allowed, (method, path)
    assert curl_root_socket(sandbox, f"{version} http://envd/files?path=/etc/shadow") == ["200"]


def test_roots_socket_is_closed_to_other_users_whatever_the_umask(start_daemon, sandbox):
    daemon = start_daemon(wrapper=["sh", "-c", 'umask 0; exec "$@"', "sh"])
    for _ in range(2):
        assert curl_root_socket(sandbox, "http://envd/health", user="user") == ["000"]
        assert curl_root_socket(sandbox, "http://envd/health") == ["204"]
        daemon.restart()


def test_a_second_daemon_does_not_take_roots_socket(daemon, start_daemon, sandbox):
    start_daemon(port=50000).stop()
    assert curl_root_socket(sandbox, "http://envd/health") == ["204"]


@pytest.mark.daemon("-verbose")
def test_refusals_are_logged_at_a_bounded_rate_and_without_secrets(daemon, client):
    def refusals():
        lines = daemon.output.splitlines()
        return [json.loads(line) for line in lines if re.match('{.*"request refused"', line)]

    def accounted():
        return sum(1 + record.get("refusals_not_logged", 0) for record in refusals())

    client.init(accessToken=TOKEN)
    stranger, query = client.using(token=None), signed("write", username="user")
    sent = 0

    def refuse():
        nonlocal sent
        sent += 1
        assert stranger.get("/files", query=query).status == 401

    for _ in range(200):
        refuse()
    wait_until(lambda: refuse() or accounted() >= 200, "the count of those left out")
    first = refusals()[0]
    assert (first["method"], first["path"], first["username"]) == ("GET /files", "/tmp/f", "user")
    assert first["error"] == "invalid signature"
    seconds = {record["timestamp"][:19] for record in refusals()}
    assert len(refusals()) <= 10 * (len(seconds) + 1)
    assert accounted() <= sent
    assert query["signature"] not in daemon.output
