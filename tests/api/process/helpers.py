"""What the tests of the Process service share."""

import base64
import contextlib

import pytest

from support.connect import RpcError
from support.waiting import wait_until

MIB = 1 << 20
TERMINAL = {"size": {"cols": 80, "rows": 24}}


def login(script, *arguments):
    """A command as the SDKs send it."""
    return ["/bin/bash", "-l", "-c", script, *arguments]


def session(client, name="work"):
    """A function that runs a script in the session, and returns its output."""

    def run(script, envs=None, code=0, stderr=b"", **options):
        process = client.run(login(script), envs={"ENVD_SESSION": name, **(envs or {})}, **options)
        assert (process.exit_code, process.stderr) == (code, stderr)
        return process.stdout.decode().rstrip("\n")

    return run


def encode(data):
    return base64.b64encode(data).decode()


def fails_with(code, words=""):
    return pytest.raises(RpcError, match=f"^{code}: .*{words}")


def send(client, process, data, channel="stdin"):
    request = {"process": {"pid": process.pid}, "input": {channel: encode(data)}}
    return client.call("SendInput", request)


def close_stdin(client, process):
    return client.call("CloseStdin", {"process": {"pid": process.pid}})


def kill(client, process, name="SIGKILL", **fields):
    request = {"process": {"pid": process.pid}, "signal": f"SIGNAL_{name}", **fields}
    return client.call("SendSignal", request)


def listed(client):
    return [each["pid"] for each in client.call("List").get("processes", [])]


def wait_for_end(client, process):
    wait_until(lambda: process.pid not in listed(client), f"process {process.pid} to end")


def proc_file(sandbox, pid, name):
    """A file of /proc/PID, or "" if the process is gone."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return sandbox.path(f"/proc/{pid}/{name}").read_text()
    return ""


def state_of(sandbox, pid):
    """R, S, T, Z and so on, or "" if the process is gone."""
    return proc_file(sandbox, pid, "stat").rpartition(") ")[2][:1]


def is_alive(sandbox, pid):
    return state_of(sandbox, pid) not in ("", "Z", "X")


def count_descriptors(daemon, kind):
    return sum(kind in target for target in daemon.descriptors().values())


def detach(daemon, process):
    """Disconnects, and returns once the daemon has closed its end too."""
    connection = process.stream.connection.socket
    port = f":{connection.getsockname()[1]:04X}"
    with open(f"/proc/{daemon.pid}/net/tcp6") as six, open(f"/proc/{daemon.pid}/net/tcp") as four:
        rows = [line.split() for line in [*six, *four]]
    (inode,) = (row[9] for row in rows if row[2].endswith(port))
    process.close()
    wait_until(lambda: f"socket:[{inode}]" not in daemon.descriptors().values(), "the disconnect")


def wait_until_held_up(sandbox, pid):
    """Returns once a process that only writes has found its pipe full on many looks in a row."""
    looks = []

    def is_held_up():
        looks.append((state_of(sandbox, pid), proc_file(sandbox, pid, "io")))
        return looks[-1][0] == "S" and looks[-12:] == [looks[-1]] * 12

    wait_until(is_held_up)


def numbers(last):
    """What seq prints."""
    return b"".join(b"%d\n" % number for number in range(1, last + 1))
