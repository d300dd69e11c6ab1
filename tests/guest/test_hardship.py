"""The host's calls are answered whatever the workload has done to the guest."""

import concurrent.futures
import gzip
import itertools

import pytest

from api.upgrade.helpers import init_after_upgrade, post_upgrade, upgrade
from guest.cgroups import requested, system
from support import paths
from support.connect import RpcError
from support.messages import Method
from support.waiting import wait_until

pytestmark = pytest.mark.heavy

# More than the daemon has ordinary workers.
STUCK_UPLOADS = 260
WORKERS = 256
# What all requests may hold in a guest of 256 MiB.
BUDGET = 64 << 20
MESSAGE_BYTES = 12 << 20


def assert_answers_the_host(client):
    assert client.get("/health").status == 204
    assert client.get("/metrics").status == 200
    client.init()


def count_blocked_threads(guest):
    return int(system(guest, "grep -h '^State:.D' /proc/$PPID/task/*/status | wc -l"))


def test_a_fork_bomb_within_a_process_limit(guest):
    client = guest.client
    system(guest, "echo 40 >user/pids.max")
    client.start("bomb() { bomb | bomb & sleep 600; }; bomb 2>/dev/null").close()
    wait_until(lambda: system(guest, "cat user/pids.events") != "max 0\n", "the limit to be hit")
    assert_answers_the_host(client)

    assert client.post("/freeze?maxWaitMs=20000").json()["frozen"] == 2
    system(guest, "echo 1 >user/pids.max")
    client.init()
    with pytest.raises(RpcError, match=r"^resource_exhausted"):
        client.run("true")
    system(guest, "echo 1 >user/cgroup.kill; echo max >user/pids.max")
    assert guest.sh("echo recovered") == "recovered\n"


def test_more_large_messages_at_once_than_the_guest_has_memory(guest):
    client = guest.client.using(codec="proto", timeout=200)
    sleepers = [client.start(["sleep", "600"], stdin=True) for _ in range(24)]
    held_at_most = BUDGET // MESSAGE_BYTES

    def send(sleeper):
        request = Method("SendInput").request_class(
            process={"pid": sleeper.pid}, input={"stdin": bytes(MESSAGE_BYTES)}
        )
        body = gzip.compress(request.SerializeToString(), 1)
        client.call("SendInput", body, {"Content-Encoding": "gzip"})

    with concurrent.futures.ThreadPoolExecutor(len(sleepers)) as pool:
        calls = []
        for sleeper in sleepers:
            calls.append(pool.submit(send, sleeper))
            client.get("/health")  # QEMU's forwarder has a backlog of one.
        ended = concurrent.futures.as_completed(calls)
        for call in itertools.islice(ended, len(calls) - held_at_most):
            assert call.exception().code == "resource_exhausted"
            assert f"{BUDGET} bytes" in call.exception().message
        assert_answers_the_host(client)
        guest.sh("killall sleep")
    peak_kib = int(system(guest, "grep VmHWM /proc/$PPID/status").split()[1])
    assert peak_kib * 1024 < BUDGET + MESSAGE_BYTES + (8 << 20)


def test_a_full_disk(guest):
    client = guest.client
    binary = paths.BINARIES["release"].read_bytes()
    guest.sh("fallocate -l 1T /var/filler || cat /dev/zero >/var/more-filler || true")
    assert_answers_the_host(client)
    assert client.upload("/var/file", binary).status == 507

    response = post_upgrade(client, binary)
    assert (response.status, "no space left" in response.text) == (500, True), response
    guest.sh("rm /var/*filler")
    upgrade(client, binary)
    assert not init_after_upgrade(client)["failed"]


def test_a_frozen_root_with_every_worker_stuck_on_it(guest):
    client = guest.client
    assert [client.post("/fsfreeze").status for _ in range(2)] == [204, 204]
    with concurrent.futures.ThreadPoolExecutor(STUCK_UPLOADS) as pool:
        uploads = []
        for number in range(STUCK_UPLOADS):
            uploads.append(pool.submit(client.using(timeout=200).upload, f"/var/{number}", b"x"))
            client.get("/health")  # QEMU's forwarder has a backlog of one.
        wait_until(lambda: count_blocked_threads(guest) >= WORKERS, "the workers to be stuck", 60)

        assert_answers_the_host(client)
        response = post_upgrade(client, b"")
        assert (response.status, "still busy" in response.text) == (500, True), response
        assert not any(upload.done() for upload in uploads)
        assert [client.post("/fsthaw").status for _ in range(2)] == [204, 204]
        assert {upload.result().status for upload in uploads} == {200}


def test_a_process_that_cannot_be_frozen_stops_an_upgrade(guest):
    client = guest.client
    client.init()
    client.post("/fsfreeze")
    writer = client.start(["touch", "/var/file"])
    wait_until(lambda: "\tD" in system(guest, f"grep State /proc/{writer.pid}/status"))

    figures = client.post("/freeze?maxWaitMs=50").json()
    assert (figures["frozen"], figures["notFrozen"], figures["waitMs"] >= 50) == (1, 1, True)
    with client.connection() as impatient:
        impatient.send_request("POST", "/freeze?maxWaitMs=600000", {}, b"")
    response = post_upgrade(client, b"")
    assert (response.status, "did not freeze" in response.text) == (500, True), response
    assert requested(guest) == set()
    client.post("/fsthaw")
    assert writer.wait().exit_code == 0
