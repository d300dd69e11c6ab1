"""What every RPC shares: envelopes, codecs, compression, deadlines, health and reflection."""

import base64
import gzip
import json

import pytest
from google.protobuf import descriptor_pb2

from support.connect import RpcError, Stream, envelope
from support.http2 import Http2
from support.messages import Method
from support.waiting import wait_until

STAT = "/filesystem.Filesystem/Stat"
WATCH = envelope(b'{"path":"/tmp"}')


def stream_error(client, body, headers=None):
    connection = client.connection()
    headers = {"Content-Type": "application/connect+json", **(headers or {})}
    connection.send_request("POST", Method("WatchDir").path, headers, body)
    with pytest.raises(RpcError) as caught:
        list(Stream(connection, Method("WatchDir"), "json"))
    return caught.value


def test_bad_envelopes_are_named(client):
    for body, code, cause in [
        (b"", "unimplemented", "none"),
        (WATCH * 2, "unimplemented", "not more"),
        (WATCH[:3], "invalid_argument", "inside an envelope"),
        (WATCH[:-1], "invalid_argument", "inside an envelope"),
        (b'{"path":"/tmp"}', "invalid_argument", "envelope"),
        (envelope(gzip.compress(b"{}"), 1), "internal", "compressed"),
        (envelope(b'{"path":'), "invalid_argument", "ends too soon"),
    ]:
        error = stream_error(client, body)
        assert (error.status, error.code) == (200, code), body
        assert cause in error.message


def test_a_path_with_a_nul_is_refused_not_cut_short(client, sandbox):
    sandbox.write("/tmp/data", b"precious")
    for codec, body in [
        ("json", rb'{"path":"/tmp/data\u0000x"}'),
        ("proto", b"\n\x0b/tmp/data\0x"),
    ]:
        with pytest.raises(RpcError, match="^invalid_argument.*NUL"):
            client.using(codec=codec).call("Remove", body)
    assert sandbox.read("/tmp/data") == b"precious"


def test_requests_may_be_compressed(client):
    request = gzip.compress(b'{"path":"/tmp"}')
    assert client.call("Stat", request, {"Content-Encoding": "gzip"})["entry"]["name"] == "tmp"
    with pytest.raises(RpcError, match="^invalid_argument.*gzip"):
        client.call("Stat", request[:-2], {"Content-Encoding": "gzip"})
    missing = envelope(gzip.compress(b'{"path":"/missing"}'), 1)
    assert stream_error(client, missing, {"Connect-Content-Encoding": "gzip"}).code == "not_found"
    assert stream_error(client, WATCH, {"Connect-Content-Encoding": "br"}).code == "unimplemented"


def test_only_a_large_listing_is_compressed(client, sandbox):
    sandbox.sh(
        "mkdir /tmp/many /tmp/few && touch /tmp/few/1 && cd /tmp/many && seq 1000 | xargs touch"
    )

    def listing(path, accepted):
        route = Method("ListDir").path
        return client.post(route, json={"path": path}, headers={"Accept-Encoding": accepted})

    packed = listing("/tmp/many", "gzip")
    assert packed.headers["Content-Encoding"] == "gzip"
    assert gzip.decompress(packed.body) == listing("/tmp/many", "gzip;q=0").body
    assert len(listing("/tmp/few", "gzip").json()["entries"]) == 1


def test_timeouts_are_checked(client):
    for timeout in ["soon", "-1", "1.5", "12345678901"]:
        with pytest.raises(RpcError, match="^invalid_argument.*connect-timeout-ms"):
            client.call("List", headers={"Connect-Timeout-Ms": timeout})
    assert client.call("List", headers={"Connect-Timeout-Ms": "9999999999"}) == {}
    assert stream_error(client, WATCH, {"Connect-Timeout-Ms": "20"}).code == "deadline_exceeded"


def test_a_deadline_covers_a_request_that_never_arrives(client):
    with client.connection() as connection:
        headers = {
            "Content-Type": "application/json",
            "Content-Length": 9,
            "Connect-Timeout-Ms": 20,
        }
        connection.send_head("POST", STAT, headers)
        response = connection.read_response()
    assert (response.status, response.json()["code"]) == (504, "deadline_exceeded")


def test_a_name_that_cannot_be_read_is_not_the_default_user(client):
    for value in ["Basic !!!", "Basic " + base64.b64encode(b"root\0x:").decode()]:
        response = client.post(STAT, json={"path": "/"}, headers={"Authorization": value})
        assert response.status == 401


def test_a_new_user_is_known_at_once(client, sandbox):
    with pytest.raises(RpcError, match="^unauthenticated.*newcomer"):
        client.using(user="newcomer").call("Stat")
    sandbox.sh("echo newcomer:x:3000:3000::/tmp:/bin/sh >>/etc/passwd")
    assert client.using(user="newcomer").call("Stat")["entry"]["path"] == "/tmp"


def test_a_daemon_that_is_not_root_serves_its_own_user_alone(start_daemon):
    client = start_daemon(user="user").client
    assert client.run("id -un").stdout == b"user\n"
    with pytest.raises(RpcError, match="^permission_denied"):
        client.using(user="root").call("Stat")
    assert client.using(user="root").download("/etc/passwd").status == 403


def test_grpc_has_trailers_over_both_versions(client):
    headers = {"Content-Type": "application/grpc+json", "grpc-timeout": "20m"}
    with Http2(client) as http2:
        response = http2.request("POST", Method("WatchDir").path, WATCH, headers)
        assert (response.body, response.headers["grpc-status"]) == (envelope(b'{"start":{}}'), "4")
        missing = envelope(json.dumps({"path": "/é%\n"}).encode())
        response = http2.request("POST", STAT, missing, {"Content-Type": "application/grpc+json"})
        assert "/%C3%A9%25%0A" in response.headers["grpc-message"]
        assert http2.request("POST", STAT + "x", WATCH, headers).headers["grpc-status"] == "12"
    with client.connection() as connection:
        headers["Connection"] = "close"
        connection.send_request("POST", Method("WatchDir").path, headers, WATCH)
        assert b"\r\n0\r\ngrpc-status: 4\r\n" in connection.read_to_end()


def test_health_knows_the_services(client):
    for service in ["", "process.Process"]:
        assert client.call("Check", {"service": service}) == {"status": "SERVING"}
    with pytest.raises(RpcError, match="^not_found"):
        client.call("Check", {"service": "nope"})
    with client.stream("grpc.health.v1.Health/Watch", {"service": "nope"}) as stream:
        assert next(stream) == {"status": "SERVICE_UNKNOWN"}


def test_reflection_answers_each_request_as_it_comes(client):
    with client.client_stream("ServerReflectionInfo") as stream:

        def ask(**request):
            stream.send(request)
            return next(stream)

        def file_of(**request):
            (encoded,) = ask(**request)["fileDescriptorResponse"]["fileDescriptorProto"]
            return descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(encoded))

        names = [each["name"] for each in ask(listServices="")["listServicesResponse"]["service"]]
        assert {"process.Process", "filesystem.Filesystem"} <= set(names)
        for name in names:
            assert names.count(name) == 1
            assert name.startswith(file_of(fileContainingSymbol=name).package)
        (dependency,) = file_of(fileContainingSymbol="filesystem.Filesystem.Stat").dependency
        assert file_of(fileByFilename=dependency).package == "google.protobuf"
        assert ask(fileContainingSymbol="process.Proc")["errorResponse"]["errorCode"] == 5
        assert ask(fileContainingExtension={})["errorResponse"]["errorCode"] == 5
        numbers = ask(allExtensionNumbersOfType="process.PTY")["allExtensionNumbersResponse"]
        assert numbers == {"baseTypeName": "process.PTY"}
        assert ask()["errorResponse"]["errorCode"] == 3


def test_logs_are_json_and_hold_no_secret(start_daemon):
    daemon = start_daemon("-verbose")
    client = daemon.client
    client.init(accessToken="hush-token", envVars={"A": "hush-default"})
    cat = client.start(["cat"], envs={"B": "hush-value"}, tag='a"\n')
    client.call("SendInput", {"process": {"pid": cat.pid}, "input": {"stdin": b"hush-input"}})
    client.call("List")
    with pytest.raises(RpcError):
        client.call("Stat", {"path": '/last"\n'})

    wait_until(lambda: "/last" in daemon.output)
    records = [json.loads(line) for line in daemon.output.splitlines()]
    assert "hush" not in daemon.output
    assert base64.b64encode(b"hush-input").decode() not in daemon.output
    (stat,) = [record for record in records if record.get("method") == f"POST {STAT}"]
    assert (stat["request"], stat["error_code"]) == ({"path": '/last"\n'}, 5)
