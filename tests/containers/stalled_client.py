"""Runs in the container: reads a command's output only once it has ended, and prints its digest."""

import base64
import hashlib
import json
import struct
import urllib.request
from pathlib import Path

from support.waiting import wait_until

LAST_NUMBER = 1_000_000


def start():
    command = {"cmd": "sh", "args": ["-c", f"seq {LAST_NUMBER}; : >/tmp/done"]}
    body = json.dumps({"process": command}).encode()
    request = urllib.request.Request(
        "http://127.0.0.1:49983/process.Process/Start",
        struct.pack(">BI", 0, len(body)) + body,
        {"Content-Type": "application/connect+json"},
    )
    try:
        return urllib.request.urlopen(request)
    except OSError:
        return None


if __name__ == "__main__":
    reply, digest = wait_until(start, "the daemon to listen"), hashlib.sha256()
    wait_until(Path("/tmp/done").exists, "the command to have written it all")
    while (head := struct.unpack(">BI", reply.read(5)))[0] == 0:
        data = json.loads(reply.read(head[1]))["event"].get("data", {})
        digest.update(base64.b64decode(data.get("stdout", "")))
    print(digest.hexdigest())
