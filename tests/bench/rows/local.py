"""Sandboxes from rootfs/boot, beside the same machine with nothing in front of it."""

import contextlib
import http.client
import statistics
import tempfile
import time
from pathlib import Path

from rootfs.envd_boot import qemu, templates
from rootfs.envd_boot.guest import DAEMON_PORT, Guest
from rootfs.envd_boot.store import Store

from local.server import BUSYBOX, Server
from support import paths
from support.connect import envelope
from support.messages import Method
from support.network import Network

from ..results import Row

MEMORY_MIB = 1024


def _timed(work):
    start = time.monotonic()
    work()
    return time.monotonic() - start


def _command(connection, token):
    """Returns a function that runs a command as the SDKs do, on a connection that stays open."""
    start = Method("Start")
    process = {"cmd": "/bin/bash", "args": ["-l", "-c", "echo hello"]}
    body = envelope(start.encode({"process": process}, "json"))
    headers = {"Content-Type": "application/connect+json", "X-Access-Token": token}

    def run():
        connection.request("POST", start.path, body, headers)
        assert b"aGVsbG8K" in connection.getresponse().read()

    return run


def _through(server):
    sandbox_id, client = server.create()
    return sandbox_id, _command(http.client.HTTPConnection(client.host, client.port), client.token)


@contextlib.contextmanager
def _cold_booted(store, accelerator):
    record = templates.describe(BUSYBOX, 1, MEMORY_MIB, accelerator)
    with contextlib.closing(Guest(record, store.new_directory(), has_network=False)) as guest:
        store.import_disk(BUSYBOX, guest.directory)
        guest.boot("/sbin/init")
        connection = http.client.HTTPConnection("localhost")
        connection.sock = guest.connect(DAEMON_PORT)
        yield _command(connection, record.token)


def sandboxes(runner):
    ours, accelerator = runner.only_ours(), qemu.best_accelerator(qemu.NATIVE)
    how = "KVM" if accelerator == "kvm" else "emulated"
    with contextlib.ExitStack() as stack:
        stack.enter_context(stack.enter_context(contextlib.closing(Network())).entered())
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=paths.SCRATCH)))
        options = [f"--memory={MEMORY_MIB}", "--keep-first"]
        server = stack.enter_context(Server(scratch, BUSYBOX, *options))
        store = stack.enter_context(contextlib.closing(Store(server.state)))

        def create(_):
            start = time.monotonic()
            sandbox_id, run = _through(server)
            run()
            seconds = time.monotonic() - start
            server.api("DELETE", f"/sandboxes/{sandbox_id}")
            return seconds

        def boot(_):
            start = time.monotonic()
            with _cold_booted(store, accelerator) as run:
                run()
                return time.monotonic() - start

        title = f"rootfs/boot, create to first output ({how})"
        ours.measure(Row(title, "seconds", at_most=0.2, baseline="cold boot"), create, boot)

        def median_of(run):
            return lambda _: statistics.median(_timed(run) for _ in range(runner.repeats(50)))

        title = f"rootfs/boot, a command ({how})"
        ours.measure(
            Row(title, "seconds", at_most=1.5, baseline="straight to the guest"),
            median_of(_through(server)[1]),
            median_of(stack.enter_context(_cold_booted(store, accelerator))),
        )
