"""Stands in for the Code Interpreter's server.

It connects to one kernel at its start, sends Jupyter no token, and asks the daemon for the
variables with the token that it was sent.
"""

import json
import urllib.request

import websocket

JUPYTER = "localhost:8888"

with urllib.request.urlopen(f"http://{JUPYTER}/api/kernels", b"{}") as _reply:
    _kernel = json.load(_reply)["id"]
_channels = websocket.create_connection(f"ws://{JUPYTER}/api/kernels/{_kernel}/channels")


def execute(code):
    header = {"msg_id": "1", "msg_type": "execute_request", "session": "s", "version": "5.3"}
    request = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
    _channels.send(json.dumps(request | {"content": {"code": code, "silent": False}}))
    while (message := json.loads(_channels.recv()))["msg_type"] != "stream":
        pass
    return message["content"]["text"]


async def app(scope, receive, send):
    if scope["type"] != "http":
        return
    code = (await receive())["body"].decode()
    headers = {"X-Access-Token": dict(scope["headers"])[b"x-access-token"]}
    request = urllib.request.Request("http://localhost:49983/envs", headers=headers)
    with urllib.request.urlopen(request) as reply:
        output = execute(f"import os; os.environ.update({json.load(reply)}); {code}")
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": output.encode()})
