"""One request of each kind. Each returns on success, having checked the result, or raises."""

import base64
import contextlib
import gzip
import io
import os
import shutil
import tarfile

from support.connect import RpcError
from support.http2 import Http2

OLD = b"old content\n" * 3000
NEW = bytes(range(256)) * 800
HOME = "/home/user/work"
OTHER_FILESYSTEM = "/tmp/moved"


def prepare(sandbox):
    for directory in [HOME, OTHER_FILESYSTEM]:
        shutil.rmtree(sandbox.path(directory), ignore_errors=True)
    sandbox.path(f"{HOME}/tree").mkdir(parents=True)
    for name in ["old", "tree/a"]:
        sandbox.path(f"{HOME}/{name}").write_bytes(OLD)
        os.setxattr(sandbox.path(f"{HOME}/{name}"), "user.e2b.age", b"old")


def files_are_whole(sandbox):
    """Whatever happened, each file is all old or all new, and none has been lost."""
    found = {
        path.name: path.read_bytes()
        for top in [HOME, OTHER_FILESYSTEM]
        for path in sandbox.path(top).rglob("*")
        if path.is_file()
    }
    return (
        set(found.values()) <= {OLD, NEW} and bool({"old", "joined"} & set(found)) and "a" in found
    )


def succeeded(response):
    if response.status >= 300:
        raise RpcError.from_body(response.status, response.body)
    return response


def init(client, sandbox):
    succeeded(client.post("/init", json={"envVars": {"A": "1"}, "defaultUser": "root"}))
    assert succeeded(client.get("/envs")).json()["A"] == "1"


def metrics(client, sandbox):
    assert succeeded(client.get("/metrics")).json()["mem_total"] > 0


def stat(client, sandbox):
    assert client.call("Stat", {"path": f"{HOME}/old"})["entry"]["size"] == str(len(OLD))


def list_directory(client, sandbox):
    entries = client.call("ListDir", {"path": HOME, "depth": 2})["entries"]
    assert [entry["name"] for entry in entries] == ["old", "tree", "a"]


def make_and_remove(client, sandbox):
    client.call("MakeDir", {"path": f"{HOME}/x/y"})
    client.call("Remove", {"path": f"{HOME}/x"})
    assert not sandbox.path(f"{HOME}/x").exists()


def move_across_filesystems(client, sandbox):
    client.call("Move", {"source": f"{HOME}/tree", "destination": OTHER_FILESYSTEM})
    assert sandbox.path(f"{OTHER_FILESYSTEM}/a").read_bytes() == OLD


def watch(client, sandbox):
    with client.stream("WatchDir", {"path": HOME, "recursive": True}) as stream:
        assert next(stream) == {"start": {}}
        sandbox.path(f"{HOME}/tree/made").mkdir()
        assert next(stream)["filesystem"]["name"] == "tree/made"


def upload(client, sandbox):
    succeeded(client.upload(f"{HOME}/deep/new", NEW, {"X-Metadata-Age": "new"}))
    assert sandbox.path(f"{HOME}/deep/new").read_bytes() == NEW


def overwrite(client, sandbox):
    body = b'--B\r\nContent-Disposition: form-data; name="file"\r\n\r\n%b\r\n--B--\r\n' % NEW
    headers = {"Content-Type": "multipart/form-data; boundary=B", "Content-Encoding": "gzip"}
    succeeded(client.upload(f"{HOME}/old", gzip.compress(body), headers))
    assert sandbox.path(f"{HOME}/old").read_bytes() == NEW


def compose(client, sandbox):
    request = {"source_paths": [f"{HOME}/old"], "destination": f"{HOME}/joined"}
    succeeded(client.post("/files/compose", json=request))
    assert sandbox.path(f"{HOME}/joined").read_bytes() == OLD


def download(client, sandbox):
    sandbox.path(f"{HOME}/new").write_bytes(NEW)
    assert succeeded(client.download(f"{HOME}/new")).body == NEW
    # Too large to be read at once.
    sandbox.path("/tmp/large").write_bytes(NEW * 6)
    assert succeeded(client.download("/tmp/large")).body == NEW * 6
    packed = succeeded(client.download(f"{HOME}/old", {"Accept-Encoding": "gzip"}))
    assert gzip.decompress(packed.body) == OLD


def download_tar(client, sandbox):
    body = succeeded(client.get("/files", query={"path": f"{HOME}/tree", "format": "tar"})).body
    with tarfile.open(fileobj=io.BytesIO(body)) as archive:
        assert [archive.extractfile(each).read() for each in archive if each.isfile()] == [OLD]


def command(client, sandbox):
    # The deadline ends the process if the fault strands it.
    process = client.start(["head", "-c2"], stdin=True, headers={"Connect-Timeout-Ms": 15000})
    with contextlib.closing(process):
        data = base64.b64encode(b"hi").decode()
        client.call("SendInput", {"process": {"pid": process.pid}, "input": {"stdin": data}})
        process.wait()
    assert (process.stdout, process.exit_code) == (b"hi", 0)


def terminal(client, sandbox):
    process = client.using(user="user").run(["echo", "hi"], pty={"size": {"cols": 9, "rows": 9}})
    assert (process.pty, process.exit_code) == (b"hi\r\n", 0)


def list_ports(client, sandbox):
    assert client.call("ports.Ports/List") == {}


def over_http2(client, sandbox):
    with Http2(client) as http2:
        headers = {"Content-Type": "application/json"}
        assert (
            succeeded(http2.request("POST", "/process.Process/List", b"{}", headers)).json() == {}
        )


SCENARIOS = [
    init,
    metrics,
    stat,
    list_directory,
    make_and_remove,
    move_across_filesystems,
    watch,
    upload,
    overwrite,
    compose,
    download,
    download_tar,
    command,
    terminal,
    list_ports,
    over_http2,
]
