"""Runs in the container, where the real SDK tries each feature. Prints what it saw, as JSON."""

import contextlib
import json
import os
import re
import signal
import socket
import traceback
import types
import urllib.error
import urllib.request
from pathlib import Path

from support.control_plane import ControlPlane
from support.waiting import wait_until

URL = "http://127.0.0.1:49983"
TOKEN = "s3cret"


def call(path, body=None, token=TOKEN):
    headers = {"X-Access-Token": token, "Content-Type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(URL + path, body, headers)) as response:
        return json.load(response)


def connect(host, port):
    with contextlib.suppress(OSError):
        return socket.create_connection((host, port), 20)


def token(_sbx, _e2b):
    try:
        return call("/envs", token="wrong")
    except urllib.error.HTTPError as refusal:
        return refusal.code


def identity(sbx, _e2b):
    return sbx.commands.run("echo $(id -u) $PWD $FROM_IMAGE ${PATH%%:*}").stdout


def another_user(sbx, e2b):
    try:
        return sbx.commands.run("id -un", user="user").stdout
    except e2b.SandboxException as refusal:
        return str(refusal)


def commands(sbx, _e2b):
    cat = sbx.commands.run("head -1 /dev/stdin >/dev/stderr", background=True, stdin=True)
    sbx.commands.send_stdin(cat.pid, "in\n")
    sleep = sbx.commands.run("sleep 1000", background=True)
    listed = sleep.pid in [each.pid for each in sbx.commands.list()]
    return [cat.wait().stderr, listed, sleep.kill(), len(sbx.commands.run("seq 99999").stdout)]


def terminal(sbx, e2b):
    shell = sbx.pty.create(e2b.PtySize(rows=30, cols=99))
    sbx.pty.resize(shell.pid, e2b.PtySize(rows=31, cols=98))
    sbx.pty.send_stdin(shell.pid, b'echo "<$(stty size) $(tty)>"; exit\n')
    output = []
    shell.wait(on_pty=output.append)
    return re.findall(r"<(\d+ \d+ /dev/pts/)\d+>", b"".join(output).decode())


def files(sbx, _e2b):
    sbx.files.write("/tmp/f/a", "a long first version")
    sbx.files.write("/tmp/f/a", "second")
    sbx.files.write("/tmp/f/big", b"x" * 3_000_000)
    sbx.files.make_dir("/tmp/f/d")
    sbx.files.rename("/tmp/f/a", "/tmp/f/d/b")
    sbx.files.rename("/tmp/f/big", "/dev/shm/big")
    seen = [each.path for each in sbx.files.list("/tmp/f", depth=2)]
    seen += [sbx.files.read("/tmp/f/d/b"), len(sbx.files.read("/dev/shm/big"))]
    sbx.files.remove("/tmp/f")
    return [*seen, sbx.files.exists("/tmp/f")]


def metadata(sbx, _e2b):
    sbx.files.write("/tmp/m", "1", metadata={"old": "1"})
    sbx.files.write("/tmp/m", "2", metadata={"colour": "red"})
    return sbx.files.get_info("/tmp/m").metadata


def watches(sbx, _e2b):
    sbx.files.make_dir("/tmp/w")
    watcher = sbx.files.watch_dir("/tmp/w", recursive=True)
    sbx.commands.run("mkdir /tmp/w/d; echo >/tmp/w/d/f")
    created = []

    def has_both():
        created.extend(e.name for e in watcher.get_new_events() if e.type.name == "CREATE")
        return "d/f" in created

    wait_until(has_both)
    watcher.stop()
    return sorted(set(created))


def ports(sbx, _e2b):
    """The server numbers its clients, so that a connection which nobody made would show."""
    perl = """$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:3000", Listen => 5);
        print {$s->accept} ++$n while 1"""
    sbx.commands.run(f"perl -MIO::Socket::INET -e '{perl}'", background=True)
    for _ in range(100):
        with wait_until(lambda: connect("127.0.0.2", 3000), "the port to be forwarded") as relay:
            number = int(relay.recv(9))
    (port,) = (p for p in call("/ports.Ports/List", b"{}")["ports"] if p["port"] == 3000)
    return [number, port["process"]["name"]]


def metrics(_sbx, _e2b):
    figures = call("/metrics")
    return 0 < figures["mem_used"] <= figures["mem_total"] and figures["cpu_count"] > 0


def filters(sbx, _e2b):
    """Whether the first thread is as confined as a command, and whether the loop is more so."""

    def confinement(status):
        return re.findall("Seccomp.*", status)

    pid = int(sbx.commands.run("echo $PPID").stdout)
    command = confinement(sbx.commands.run("cat /proc/self/status").stdout)
    threads = sorted(Path(f"/proc/{pid}/task").iterdir(), key=lambda each: int(each.name))
    first, loop = (confinement((each / "status").read_text()) for each in threads[:2])
    return [first == command, loop > command]


def services(sbx, _e2b):
    def pids():
        return [each.pid for each in sbx.commands.list() if each.tag == "service-1"]

    (first,) = wait_until(pids)
    sbx.commands.run(f"kill {first}")
    return bool(wait_until(lambda: set(pids()) - {first}))


def restart(sbx, _e2b):
    """How many copies of the service run after a crash, where init mode can keep state."""
    if Path("/proc/1/comm").read_text() != "init\n" or not Path("/run/e2b").exists():
        return None
    pid = int(sbx.commands.run("echo $PPID").stdout)
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{pid}").exists(), "the daemon to end")
    wait_until(lambda: connect("127.0.0.1", 49983), "the next daemon").close()
    sbx.commands.run("true")
    return int(sbx.commands.run("cat /proc/*/cmdline | grep -zcx '[7]777'").stdout)


FEATURES = [
    *(token, identity, another_user, commands, terminal, files, metadata, watches, ports),
    *(metrics, filters, services, restart),
]


def main():
    import e2b

    wait_until(lambda: connect("127.0.0.1", 49983), "the daemon").close()
    # The daemon has its token from a file, and needs no /init.
    control_plane = ControlPlane(types.SimpleNamespace(url=URL, init=lambda **_: None))
    control_plane.token = TOKEN
    os.environ.update(control_plane.environment)
    sbx = e2b.Sandbox.create()
    seen = {}
    for feature in FEATURES:
        try:
            seen[feature.__name__] = feature(sbx, e2b)
        except Exception:
            seen[feature.__name__] = traceback.format_exc()
    print(json.dumps(seen))


if __name__ == "__main__":
    main()
