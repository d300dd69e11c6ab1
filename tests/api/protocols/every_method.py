"""One tour of every RPC, for any client that can be made to take messages as JSON dicts."""

import base64
import re

import pytest

from api.ports.helpers import listen
from support import paths

TOKEN = "secret"
SERVICES = ["filesystem", "ports", "process"]


class CallError(Exception):
    def __init__(self, code, message):
        """Clients spell a code as NOT_FOUND or NotFound."""
        super().__init__(f"{code.replace('_', '').lower()}: {message}")


def proto_files():
    return [paths.REPOSITORY / f"proto/{name}/{name}.proto" for name in SERVICES]


def service_methods():
    """Names such as "process.Process/Start"."""
    return {
        f"{file.stem}.{file.stem.title()}/{method}"
        for file in proto_files()
        for method in re.findall(r"^ *rpc (\w+)", file.read_text(), re.MULTILINE)
    }


def call_every_method(client, call):
    """call(method, requests) is a context manager that gives an iterator over the responses."""
    client.init(accessToken=TOKEN, defaultUser="user")
    called = set()
    for name, tour in [
        ("filesystem", _tour_files),
        ("filesystem", _tour_watches),
        ("process", _tour_command),
        ("process", _tour_terminal),
        ("ports", _tour_ports),
    ]:
        tour(_Service(f"{name}.{name.title()}", call, called))
    assert called == service_methods()


class _Service:
    def __init__(self, name, call, called):
        self.name, self._call, self._called = name, call, called

    def stream(self, method, *requests):
        self._called.add(f"{self.name}/{method}")
        return self._call(f"{self.name}/{method}", requests)

    def call(self, method, *requests):
        with self.stream(method, *requests) as responses:
            (response,) = responses
        return response


def _encoded(data):
    return base64.b64encode(data).decode()


def _read_until(events, channel, expected):
    output = b""
    while expected not in output:
        output += base64.b64decode(next(events)["event"]["data"][channel])


def _ending(events):
    *_, last = events
    return last["event"]["end"]


def _tour_files(files):
    made = files.call("MakeDir", {"path": "tour/café"})["entry"]
    assert (made["path"], made["owner"]) == ("/home/user/tour/café", "user")
    moved = files.call("Move", {"source": "tour/café", "destination": "tour/bar"})["entry"]
    assert (moved["name"], moved["type"]) == ("bar", "FILE_TYPE_DIRECTORY")
    assert files.call("Stat", {"path": "tour/bar"}) == {"entry": moved}
    assert files.call("ListDir", {"path": "tour", "depth": 1}) == {"entries": [moved]}
    assert files.call("Remove", {"path": "tour/bar"}) == {}
    with pytest.raises(CallError, match=r"^notfound: .*100% café"):
        files.call("Stat", {"path": "100% café"})


def _tour_watches(files):
    created = {"name": "new", "type": "EVENT_TYPE_CREATE"}
    watcher = files.call("CreateWatcher", {"path": "tour"})
    with files.stream("WatchDir", {"path": "tour"}) as events:
        assert next(events) == {"start": {}}
        files.call("MakeDir", {"path": "tour/new"})
        assert next(events) == {"filesystem": created}
    assert files.call("GetWatcherEvents", watcher)["events"][0] == created
    assert files.call("RemoveWatcher", watcher) == {}
    with pytest.raises(CallError, match=r"^notfound"):
        files.call("WatchDir", {"path": "missing"})


def _tour_command(processes):
    config = {"cmd": "/bin/sh", "args": ["-c", "cat; exit $CODE"], "envs": {"CODE": "3"}}
    cat = {"process": {"tag": "cat"}}
    with processes.stream("Start", {"process": config, "tag": "cat", "stdin": True}) as events:
        pid = next(events)["event"]["start"]["pid"]
        (listed,) = processes.call("List", {})["processes"]
        assert (listed["pid"], listed["config"]["args"]) == (pid, config["args"])

        assert processes.call("SendInput", {**cat, "input": {"stdin": _encoded(b"\0\xff")}}) == {}
        _read_until(events, "stdout", b"\0\xff")
        pieces = [{"data": {"input": {"stdin": _encoded(piece)}}} for piece in (b"one ", b"two")]
        assert processes.call("StreamInput", {"start": cat}, *pieces) == {}
        _read_until(events, "stdout", b"one two")
        assert processes.call("CloseStdin", cat) == {}
        assert _ending(events)["exitCode"] == 3


def _tour_terminal(processes):
    config = {"cmd": "/bin/sh", "args": ["-c", "read line; stty size; exec sleep infinity"]}
    start = {"process": config, "pty": {"size": {"cols": 80, "rows": 24}}}
    with processes.stream("Start", start) as events:
        shell = {"process": next(events)["event"]["start"]}
    with processes.stream("Connect", shell) as events:
        assert next(events)["event"]["start"] == shell["process"]
        assert processes.call("Update", {**shell, "pty": {"size": {"cols": 99, "rows": 33}}}) == {}
        processes.call("SendInput", {**shell, "input": {"pty": _encoded(b"\n")}})
        _read_until(events, "pty", b"33 99")
        assert processes.call("SendSignal", {**shell, "signal": "SIGNAL_SIGKILL"}) == {}
        assert "killed" in _ending(events)["status"]


def _tour_ports(ports):
    port = {"port": 3000, "address": "0.0.0.0"}
    with ports.stream("Watch", {"port": 3000}) as events:
        assert next(events) == {"start": {}}
        with listen("0.0.0.0", 3000):
            assert next(events) == {"opened": port}
            assert port in ports.call("List", {})["ports"]
        assert next(events) == {"closed": port}
