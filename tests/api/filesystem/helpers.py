"""Watches as the tests use them. An event is a string such as "CREATE a/b"."""

import contextlib
import os
import re
import signal
from pathlib import Path

import pytest

from support.connect import RpcError
from support.waiting import wait_until

HOME = "/home/user"
KERNEL_QUEUE = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())


@contextlib.contextmanager
def fails(code, message=""):
    with pytest.raises(RpcError, match=f"(?s)^{code}: .*{message}"):
        yield


def brief(event):
    return f"{event['type'].removeprefix('EVENT_TYPE_')} {event['name']}"


class Watcher:
    """A polling watcher."""

    def __init__(self, client, path, **options):
        self.client = client
        self.id = client.call("CreateWatcher", {"path": path, **options})["watcherId"]

    def events(self, **options):
        reply = self.client.call("GetWatcherEvents", {"watcherId": self.id}, **options)
        return reply.get("events", [])

    def poll(self):
        return [brief(event) for event in self.events()]

    def remove(self):
        self.client.call("RemoveWatcher", {"watcherId": self.id})


def open_stream(client, path, headers=None, **options):
    stream = client.stream("WatchDir", {"path": path, **options}, headers)
    assert next(stream) == {"start": {}}
    return stream


def read_until(stream, last):
    events = []
    while last not in events[-1:]:
        events.append(brief(next(stream)["filesystem"]))
    return events


@contextlib.contextmanager
def daemon_stopped(daemon):
    """Lets events pile up in the kernel."""
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        wait_until(lambda: daemon.status("State").startswith("T"))
        yield
    finally:
        os.kill(daemon.pid, signal.SIGCONT)


def inotify_watches(daemon):
    """How many directories the kernel watches for the daemon."""
    count = 0
    for number, target in daemon.descriptors().items():
        with contextlib.suppress(FileNotFoundError):
            if "inotify" in target:
                info = daemon.descriptor_info(number)
                count += len(re.findall("^inotify", info, re.MULTILINE))
    return count


def flicker(path, times):
    """Two events each time, which cannot be merged."""
    for _ in range(times):
        os.mknod(path)
        os.unlink(path)


def make_chain(root, depth, name="d"):
    """Nests directories, far past PATH_MAX if asked, with the file "end" in the last."""
    os.makedirs(root, exist_ok=True)
    fd = os.open(root, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir(name, dir_fd=fd)
        fd, parent = os.open(name, os.O_RDONLY, dir_fd=fd), fd
        os.close(parent)
    end = os.open("end", os.O_CREAT | os.O_WRONLY, 0o644, dir_fd=fd)
    os.setxattr(end, "user.e2b.where", b"deep")
    os.close(end)
    os.close(fd)
