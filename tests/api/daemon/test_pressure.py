"""Clients and mounts that never answer cost the rest of the sandbox nothing."""

import contextlib
import gzip
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from api.files.helpers import begin_upload
from api.process.helpers import close_stdin, send
from api.upgrade.helpers import HANDOVER, init_after_upgrade, post_upgrade, upgrade
from faults.supervisor import supervise
from support.connect import RpcError
from support.hanging_mount import HangingMount
from support.messages import Method
from support.waiting import wait_until

KIB = 1 << 10
MIB = 1 << 20
JSON = {"Content-Type": "application/json"}
RAW = {"Content-Type": "application/octet-stream"}


def rpc(name, **request):
    return "POST", Method(name).path, JSON, json.dumps(request)


ABANDONED = {
    "one Stat": lambda n: rpc("Stat", path="/mnt/dead mount/lookup"),
    "through a link": lambda n: rpc("Stat", path=f"/tmp/link/lookup-{n}"),
    "a listing that reaches it": lambda n: rpc("ListDir", path="/tmp/reaches"),
    "moves": lambda n: rpc("Move", source=f"/tmp/link/lookup-{n}", destination=f"/tmp/{n}"),
    "downloads": lambda n: ("GET", f"/files?path=/tmp/link/read-{n}", {}, None),
    "closes": lambda n: ("GET", f"/files?path=/tmp/link/flush-{n}", {}, None),
    "tars that reach it": lambda n: ("GET", "/files?path=/tmp/holds&format=tar", {}, None),
    "uploads": lambda n: ("POST", f"/files?path=/tmp/link/lookup-{n}", RAW, b"x"),
}


@pytest.mark.heavy
@pytest.mark.parametrize("kind", ABANDONED)
def test_two_thousand_abandoned_calls_on_a_dead_mount_hold_up_nothing_else(client, sandbox, kind):
    sandbox.sh("mkdir /tmp/reaches; ln -s '../mnt/dead mount' /tmp/link")
    sandbox.sh("ln -s /tmp/link/lookup /tmp/reaches/dead")
    with HangingMount(sandbox, "/mnt/dead mount") as mount:
        sandbox.sh("mkdir /tmp/holds; cd /tmp/holds; touch f; mount -n --bind ../link/read f")
        for number in range(2000):
            with client.connection() as connection:
                connection.send_request(*ABANDONED[kind](number))
        mount.wait_for_stuck(1)

        assert client.upload("/tmp/f", b"well").status == 200
        assert client.download("/tmp/f").body == b"well"
        zipped = gzip.compress(b'{"path":"/tmp/f"}')
        assert client.call("Stat", zipped, {"Content-Encoding": "gzip"})["entry"]["size"] == "4"
        counter = client.start(["wc", "-c"])
        send(client, counter, bytes(MIB))
        close_stdin(client, counter)
        assert counter.wait().stdout == b"%d\n" % MIB

        def is_refused():
            with (
                client.using(timeout=1).connection() as connection,
                contextlib.suppress(TimeoutError),
            ):
                connection.send_request(*ABANDONED[kind](2000))
                response = connection.read_response()
                return response.status == 429 and "has not answered" in response.text

        wait_until(is_refused, "a further call to be refused")
        mount.release()
        wait_until(lambda: client.download("/tmp/link/f").status == 200, "the mount to serve again")


def test_more_calls_than_a_slow_mount_may_have_wait_their_turn(client, sandbox):
    with ThreadPoolExecutor(250) as pool, HangingMount(sandbox, "/mnt/slow") as mount:
        paths = [f"/mnt/slow/lookup-{number}" for number in range(250)]
        calls = [pool.submit(client.call, "Stat", {"path": path}) for path in paths]
        mount.wait_for_stuck(128)
        mount.release()
        assert [call.result()["entry"]["path"] for call in calls] == paths


def test_an_upgrade_goes_through_beside_busy_transfers(client, sandbox):
    client.init(accessToken="secret")
    sandbox.sh("truncate -s 1T /home/endless")
    started = threading.Semaphore(0)

    def download():
        with client.connection() as connection:
            headers = {"Accept-Encoding": "gzip", "X-Access-Token": "secret"}
            connection.send_request("GET", "/files?path=/home/endless", headers)
            assert "gzip" in connection.read_head()
            started.release()
            with contextlib.suppress(ConnectionError):
                while connection.reader.read1():
                    pass

    with ThreadPoolExecutor() as pool:
        downloads = [pool.submit(download) for _ in range(2)]
        assert all(started.acquire(timeout=20) for _ in downloads)
        try:
            upgrade(client)
        finally:
            sandbox.sh("truncate -s 0 /home/endless")
        assert [each.result() for each in downloads] == [None, None]
    assert not init_after_upgrade(client)["failed"]


def test_an_upgrade_does_not_swallow_a_sigterm(client, daemon, sandbox):
    def is_held():
        try:
            client.call("Stat", {"path": "/"}, {"Connect-Timeout-Ms": 200})
        except RpcError as error:
            return error.code == "deadline_exceeded"

    client.init()
    with (
        ThreadPoolExecutor() as pool,
        HangingMount(sandbox, "/mnt/x") as mount,
        begin_upload(client, "/tmp/f", MIB) as upload,
    ):
        upload.send(bytes(MIB - 1))
        wait_until(sandbox.path("/tmp/f").exists)
        pool.submit(client.call, "Stat", {"path": "/mnt/x/lookup"})
        mount.wait_for_stuck(1)
        pool.submit(post_upgrade, client, b"")
        wait_until(is_held, "the upgrade to hold back file calls")
        daemon.process.terminate()
        mount.release()
        assert daemon.wait(10) == 0
    assert not sandbox.path("/tmp/f").exists()


@pytest.mark.release_only
def test_a_sigterm_while_the_handover_is_written_is_obeyed(sandbox, start_daemon):
    def terminate_at_the_handover(call):
        if call.file().endswith(HANDOVER):
            daemon.process.terminate()
        return 0

    daemon = supervise(sandbox, start_daemon, ["fstat"], terminate_at_the_handover)
    daemon.client.init()
    with pytest.raises(ConnectionError):
        post_upgrade(daemon.client, b"")
    assert daemon.wait(10) == -signal.SIGTERM


def unsent_bytes(sandbox):
    """What the kernel holds for each of the daemon's clients."""
    return [
        int(line.split()[1])
        for line in sandbox.sh("ss -Htn state established sport 49983").splitlines()
    ]


def test_the_kernel_holds_little_for_a_client_that_does_not_read(client, sandbox):
    with client.connection() as connection:
        sandbox.sh("head -c 32M /dev/zero >/tmp/f")
        connection.send_request("GET", "/files?path=/tmp/f", {})
        sizes = [0]

        def has_settled():
            sizes.append(max(unsent_bytes(sandbox)))
            return sizes[-1] > 0 and sizes[-5:] == sizes[-1:] * 5

        wait_until(has_settled, "the socket to fill")
        assert sizes[-1] <= 256 * KIB
        assert len(connection.read_response().body) == 32 * MIB
