"""What one client of the soak does. Each operation checks every byte that it gets back."""

import base64
import gzip
import io
import json
import random
import socket
import tarfile

from api.ports.helpers import listen, read_to_end
from support.connect import Process, envelope
from support.http2 import Http2
from support.waiting import wait_until

SIZES = [0, 1, 100, 5_000, 70_000, 600_000]
OPERATIONS = []


class WrongBytesError(AssertionError):
    """An answer came whole, and was wrong. No upgrade or restart excuses that."""


def compare(got, expected):
    if got != expected:
        raise WrongBytesError(f"got {str(got)[:200]}, but expected {str(expected)[:200]}")


def operation(function):
    OPERATIONS.append(function)
    return function


class Visitor:
    """A client with a directory and a stream of random numbers of its own."""

    def __init__(self, client, peer, seed, number):
        self.random = random.Random(f"{seed}/{number}")
        self.client = client.using(codec=self.random.choice(["json", "proto"]), timeout=120)
        self.peer = peer
        self.number = number
        self.home = f"/home/user/soak/{number}"

    def move_home(self):
        """Leaves behind whatever a broken operation has half done."""
        self.home = f"/home/user/soak/{self.number}-{self.random.getrandbits(32)}"

    def content(self):
        size = self.random.randint(0, self.random.choice(SIZES))
        noise = self.random.randbytes(size)
        return self.random.choice([noise, noise.hex().encode()[:size]])

    def put(self, name, content):
        body, headers = content, {"X-Metadata-Size": len(content)}
        if self.random.random() < 0.5:
            body = b'--Bound\r\nContent-Disposition: form-data; name="file"\r\n\r\n%b' % body
            body += b"\r\n--Bound--\r\n"
            headers["Content-Type"] = "multipart/form-data; boundary=Bound"
        if self.random.random() < 0.3:
            body = gzip.compress(body, 1)
            headers["Content-Encoding"] = "gzip"
        body = self.random.choice([body, [body[:7], body[7:]]])
        response = self.client.upload(f"{self.home}/{name}", body, headers)
        assert response.status == 200, response
        return f"{self.home}/{name}"

    def get(self, path, **query):
        headers = {"Accept-Encoding": self.random.choice(["gzip", None])}
        response = self.client.get("/files", query={"path": path, **query}, headers=headers)
        assert response.status == 200, response
        is_packed = response.headers["Content-Encoding"] == "gzip"
        return gzip.decompress(response.body) if is_packed else response.body

    def vanish(self, connection):
        self.random.choice([connection.close, connection.reset])()


@operation
def transfer(visitor):
    content = visitor.content()
    path = visitor.put("file", content)
    compare(visitor.get(path), content)
    entry = visitor.client.call("Stat", {"path": path})["entry"]
    compare(entry.get("metadata"), {"size": str(len(content))})


@operation
def vanish_from_transfers(visitor):
    content = visitor.content()
    path = visitor.put("kept", content)
    headers = {"X-Access-Token": visitor.client.token, "Content-Type": "application/octet-stream"}
    upload = visitor.client.connection()
    upload.send_head("POST", f"/files?path={path}", {"Content-Length": 10**6, **headers})
    upload.send(visitor.content())
    visitor.vanish(upload)
    download = visitor.client.connection()
    download.send_head("GET", f"/files?path={path}", headers)
    download.reader.read(visitor.random.randrange(100))
    visitor.vanish(download)
    compare(visitor.get(path), content)


@operation
def arrange_files(visitor):
    parts = [visitor.content() for _ in range(3)]
    sources = [visitor.put(f"parts/{i}", part) for i, part in enumerate(parts)]
    client, top = visitor.client, f"{visitor.home}/top"
    request = {"source_paths": sources, "destination": f"{visitor.home}/parts/all"}
    assert client.post("/files/compose", json=request).status == 200
    client.call("MakeDir", {"path": f"{top}/empty"})
    client.call("Move", {"source": f"{visitor.home}/parts", "destination": f"{top}/moved"})
    entries = client.call("ListDir", {"path": top, "depth": 2})["entries"]
    compare([entry["name"] for entry in entries], ["empty", "moved", "all"])
    with tarfile.open(fileobj=io.BytesIO(visitor.get(top, format="tar"))) as archive:
        files = [archive.extractfile(each).read() for each in archive if each.isfile()]
    compare(files, [b"".join(parts)])
    client.call("Remove", {"path": top})


@operation
def watch(visitor):
    client, request = visitor.client, {"path": f"{visitor.home}/watched", "recursive": True}
    client.call("MakeDir", {"path": request["path"]})
    watcher = client.call("CreateWatcher", request)
    stream = client.stream("WatchDir", request)
    assert next(stream) == {"start": {}}
    visitor.put("watched/a/b", b"x")
    created = {"name": "a/b", "type": "EVENT_TYPE_CREATE"}
    assert created in client.call("GetWatcherEvents", watcher)["events"]
    assert {"filesystem": created} in stream
    visitor.vanish(stream.connection)
    client.call("RemoveWatcher", watcher)
    client.call("Remove", {"path": request["path"]})


@operation
def pipe_through_a_process(visitor):
    client, content = visitor.client, visitor.content()[:30_000]
    process = client.start(["cat"], stdin=True)
    selector = {"process": {"pid": process.pid}}
    client.call("SendInput", {**selector, "input": {"stdin": content[:100]}})
    stream = client.client_stream("StreamInput")
    stream.send({"start": selector})
    stream.send({"data": {"input": {"stdin": content[100:]}}})
    stream.finish()
    client.call("CloseStdin", selector)
    compare((process.wait().stdout, process.exit_code), (content, 0))


@operation
def vanish_and_resume(visitor):
    client, content = visitor.client, visitor.content()
    command = f"cat {visitor.put('output', content)}; exec cat"
    process = client.start(command, stdin=True, positions=True)
    selector, stream, seen = {"process": {"pid": process.pid}}, process.stream, b""
    while len(seen) < len(content):
        data = next(stream)["event"]["data"]
        seen += base64.b64decode(data["stdout"])
        compare(int(data["position"]), len(seen))
        if visitor.random.random() < 0.5:
            visitor.vanish(stream.connection)
            stream = Process(client.stream("Connect", {**selector, "resumeFrom": len(seen)})).stream
    compare(seen, content)
    visitor.vanish(stream.connection)
    client.call("SendSignal", {**selector, "signal": "SIGNAL_SIGKILL"})


@operation
def read_a_log_late(visitor):
    client, content = visitor.client, visitor.random.randbytes(100_001)
    path = visitor.put("log", content)
    process = client.start(["cat", *[path] * 30], tag=visitor.home)
    # Not by List: a hundred clients that poll for a hundred processes leave no time for the rest.
    status = f"/files?path=/proc/{process.pid}/comm"
    wait_until(lambda: client.get(status).status == 404, "the process to run to its end", 120)
    compare(process.wait().stdout, content * 30)
    client.run(["true"], tag=visitor.home)  # Which replaces the ending and its output.


@operation
def interrupt_a_terminal(visitor):
    client, size = visitor.client, {"size": {"cols": visitor.random.randint(1, 999), "rows": 9}}
    process = client.start("read -r; stty size; exec cat", pty={"size": {"cols": 1, "rows": 1}})
    selector = {"process": {"pid": process.pid}}
    client.call("Update", {**selector, "pty": size})
    client.call("SendInput", {**selector, "input": {"pty": b"\n"}})
    process.read_until(b"9 %d\r\n" % size["size"]["cols"], "pty")
    assert process.pid in [each["pid"] for each in client.call("List")["processes"]]
    client.call("SendSignal", {**selector, "signal": "SIGNAL_SIGUSR1", "firstProcessOnly": True})
    assert process.wait().end["status"] == "signal: user defined signal 1"


@operation
def call_over_http2(visitor):
    content = visitor.content()
    token = {"X-Access-Token": visitor.client.token}
    with Http2(visitor.client) as http2:
        target = f"/files?path={visitor.home}/h2"
        headers = {"Content-Type": "application/octet-stream", **token}
        assert http2.request("POST", target, content, headers).status == 200
        response = http2.request("GET", target, headers=token)
        assert response.status == 200
        compare(response.body, content)
        request = envelope(json.dumps({"path": f"{visitor.home}/h2"}).encode())
        headers = {"Content-Type": "application/grpc+json", **token}
        response = http2.request("POST", "/filesystem.Filesystem/Stat", request, headers)
        assert int(json.loads(response.body[5:])["entry"].get("size", 0)) == len(content)
        http2.open("GET", target, token, end=True)


@operation
def reach_a_port(visitor):
    content = visitor.content()[:50_000]
    # A port of the visitor's own, below those that the kernel hands out.
    port = 10_000 + visitor.number
    with visitor.client.stream("ports.Ports/Watch", {"port": port}) as events:
        assert next(events) == {"start": {}}
        with listen("127.0.0.1", port) as server:
            assert next(events)["opened"]["forwarded"]
            with visitor.peer.connect(port) as outside, server.accept()[0] as inside:
                outside.sendall(content)
                outside.shutdown(socket.SHUT_WR)
                # A relay that dies with the daemon ends early.
                received = read_to_end(inside)
                compare(received, content[: len(received)])
                assert received == content
        assert "closed" in next(events)


@operation
def act_as_the_host(visitor):
    client = visitor.client
    client.init(accessToken=client.token, envVars={"SOAK": "yes"})
    assert client.get("/envs").json()["SOAK"] == "yes"
    assert client.get("/metrics").json()["mem_total"] > 0
    assert client.using(token="wrong").get("/envs").status == 401
