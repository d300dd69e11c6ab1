"""Runs inside a container: what commands need of the kernel, which may be gVisor's."""

import contextlib
import json
import os
import struct
import urllib.request
from base64 import b64decode

from support.waiting import wait_until


def post(method, body, kind="application/json", **headers):
    url = f"http://127.0.0.1:49983/process.Process/{method}"
    headers |= {"Content-Type": kind, "Authorization": "Basic dXNlcjo="}  # "user:"
    return urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=20)


def call(method, pid, **fields):
    post(method, json.dumps({"process": {"pid": pid}, **fields}).encode()).close()


def start(script, envs=None, deadline_ms=20_000, **fields):
    """Yields the pid, each piece of output, and the end event."""
    config = {"cmd": "/bin/bash", "args": ["-l", "-c", script], "envs": envs or {}}
    body = json.dumps({"process": config, **fields}).encode()
    body = struct.pack(">BI", 0, len(body)) + body
    reply = post("Start", body, "application/connect+json", **{"Connect-Timeout-Ms": deadline_ms})
    while (head := struct.unpack(">BI", reply.read(5)))[0] == 0:
        ((kind, event),) = json.loads(reply.read(head[1]))["event"].items()
        yield b64decode(*event.values()) if kind == "data" else event.get("pid", event)


def expect(script, output, code=0, **envs):
    _, *pieces, end = start(script, envs)
    assert (b"".join(pieces), end.get("exitCode", 0)) == (output, code), (script[-50:], pieces, end)


def is_serving():
    with contextlib.suppress(OSError):
        return post("List", b"{}").status == 200


def is_gone(pid):
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat") as status:
        return ") Z " in status.read()
    return not os.path.exists(f"/proc/{pid}")


wait_until(is_serving)
expect("setsid sh -c 'exit 7'", b"", 7)
expect("echo ${PATH%%:*}", b"/venv\n", PATH="/venv:/usr/bin")
expect(f"# {'x' * 200_000}\necho long", b"long\n")
expect("cd /etc", b"", ENVD_SESSION="a")
expect("pwd", b"/etc\n", ENVD_SESSION="a")

for first in "", "exec setsid":
    events = start(f"{first} bash -c 'set -m; sleep 99 & echo $!; wait'", details=True)
    pid, job = next(events), int(next(events))
    call("SendSignal", pid, signal="SIGNAL_SIGKILL")
    assert list(events)[-1]["details"]["cause"] == "END_CAUSE_CLIENT"
    wait_until(lambda job=job: is_gone(job))

job = "sh -c 'echo $$; exec sleep 99'"
events = start(f"{job} & read; {job}", {"ENVD_SESSION": "b"}, deadline_ms=3000)
pid, background = next(events), int(next(events))
call("SendInput", pid, input={"stdin": "Cg=="})
foreground = int(next(events))
wait_until(lambda: is_gone(foreground) and not os.path.exists(f"/proc/{pid}"))
assert not is_gone(background)
call("SendSignal", pid, signal="SIGNAL_SIGKILL")
wait_until(lambda: is_gone(background))

print("done")
