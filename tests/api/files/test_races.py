"""Calls that read or consume a file, beside uploads of it and beside a disk that fills up."""

import contextlib
import errno
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from api.files.helpers import ACCEPT_GZIP, KIB, MIB, begin_upload, failure, noise, small_disk
from api.files.test_compose import compose
from api.files.test_filesystems import archive
from api.files.test_interruptions import COPIES, Pause, terminate
from api.files.test_overwrite import shrink_temporary_directories
from api.files.test_unpack import TOP, begin_tar, wait_for_unfinished_file
from api.files.trees import archive as make_archive
from api.files.trees import member
from faults.supervisor import supervise
from support.connect import RpcError
from support.hanging_mount import HangingMount
from support.waiting import wait_until

SOURCE, DESTINATION = "/home/user/part", "/tmp/whole"


def by_compose(client):
    return compose(client, [SOURCE], DESTINATION).status


def by_move(client):
    try:
        client.call("Move", {"source": SOURCE, "destination": DESTINATION})
    except RpcError as error:
        return {"aborted": 409}[error.code]
    return 200


def download_tar(client, path):
    return archive(client.get("/files", query={"path": path, "format": "tar"}).body)


@pytest.mark.release_only
@pytest.mark.parametrize("consume", [by_compose, by_move])
def test_a_part_is_consumed_whole_or_kept_beside_a_retry(client, sandbox, consume):
    content, statuses = noise(2 * MIB), []
    with ThreadPoolExecutor(1) as pool:
        while len(statuses) < 100:
            sandbox.write(SOURCE, content)
            with begin_upload(client, SOURCE, len(content)) as retry:
                retry.send(content[:-1])
                retried = pool.submit(lambda c: c.send(content[-1:]) or c.read_response(), retry)
                statuses.append(consume(client))
                assert retried.result().status == 200
            survivor = DESTINATION if statuses[-1] == 200 else SOURCE
            is_whole = sandbox.read(survivor) == content
            assert is_whole
    assert 200 in statuses
    assert set(statuses) <= {200, 409}


@pytest.mark.parametrize("step, status", [(COPIES, 409), (["close"], 200)])
def test_compose_keeps_a_source_that_is_overwritten_meanwhile(sandbox, start_daemon, step, status):
    """During its copy, which then counts for nothing; or after it."""
    sandbox.write(SOURCE, noise(MIB))
    held = SOURCE if status == 409 else DESTINATION
    pause = Pause(lambda call: held in (call.file(0), call.file(1)))
    client = supervise(sandbox, start_daemon, step, pause, in_parallel=True).client
    with ThreadPoolExecutor(1) as pool:
        composed = pool.submit(compose, client, [SOURCE], DESTINATION)
        assert pause.reached.wait(20)
        assert client.upload(SOURCE, b"newer").status == 200
        pause.resume.set()
    assert composed.result().status == status
    assert sandbox.read(SOURCE) == b"newer"
    if status == 200:
        assert sandbox.read(DESTINATION) == noise(MIB)
        assert composed.result().headers["X-Envd-Sources-Left"] == "1"
    else:
        assert not sandbox.path(DESTINATION).exists()


@pytest.mark.parametrize("name", ["", "/f"], ids=["file", "tree"])
def test_a_move_that_is_stuck_in_its_copy_holds_up_neither_path(sandbox, start_daemon, name):
    sandbox.write(SOURCE + name, noise(MIB))
    pause = Pause(lambda call: SOURCE + name in (call.file(0), call.file(1)))
    client = supervise(sandbox, start_daemon, COPIES, pause, in_parallel=True).client
    with ThreadPoolExecutor(2) as pool:
        moved = pool.submit(by_move, client)
        assert pause.reached.wait(20)
        assert pool.submit(client.download, DESTINATION).result(10).status == 404
        assert pool.submit(client.download, SOURCE + name).result(10).body == noise(MIB)
        assert pool.submit(client.upload, SOURCE + name, b"newer").result(10).status == 200
        pause.resume.set()
    assert moved.result() == 409
    assert sandbox.read(SOURCE + name) == b"newer"
    assert sandbox.sh("ls -A /tmp") == ""


def test_a_compose_that_is_stuck_on_a_source_holds_up_no_other_file(client, sandbox):
    for path in SOURCE, "/tmp/other":
        sandbox.write(path, bytes(MIB))
    with ThreadPoolExecutor(2) as pool, HangingMount(sandbox, "/mnt/dead") as mount:
        composed = pool.submit(compose, client, [SOURCE, "/mnt/dead/read"], DESTINATION)
        mount.wait_for_stuck(1)
        assert pool.submit(client.upload, "/tmp/other", noise(MIB)).result(10).status == 200
        mount.release()
        assert composed.result().status == 200


@pytest.mark.parametrize("consume", [by_compose, by_move])
def test_a_file_that_is_still_arriving_is_not_consumed(client, sandbox, consume):
    with begin_upload(client, SOURCE, MIB) as upload:
        upload.send(noise(MIB)[:-1])
        wait_until(lambda: sandbox.sh("find /home -type f -size +1000k"))
        assert consume(client) == 409
        assert download_tar(client, "/home/user") == {}
        upload.send(noise(MIB)[-1:])
        assert upload.read_response().status == 200
    assert consume(client) == 200
    assert sandbox.read(DESTINATION) == noise(MIB)


def test_compose_succeeds_and_says_so_if_its_sources_cannot_be_removed(sandbox, start_daemon):
    sandbox.write(SOURCE, "part")
    daemon = supervise(sandbox, start_daemon, ["unlink", "unlinkat"], lambda call: errno.EROFS)
    response = compose(daemon.client, [SOURCE], DESTINATION)
    assert (response.status, response.headers["X-Envd-Sources-Left"]) == (200, "1")
    assert sandbox.read(DESTINATION) == sandbox.read(SOURCE) == b"part"


@pytest.mark.heavy
def test_compose_succeeds_if_the_mount_of_its_source_is_stuck_by_then(sandbox, start_daemon):
    def stat_and_leave(number):
        with client.connection() as connection:
            body = json.dumps({"path": f"/mnt/dead/lookup-{number}"})
            headers = {"Content-Type": "application/json"}
            connection.send_request("POST", "/filesystem.Filesystem/Stat", headers, body)

    pause = Pause(lambda call: call.file() == DESTINATION)
    client = supervise(sandbox, start_daemon, ["close"], pause, in_parallel=True).client
    with ThreadPoolExecutor(1) as pool, HangingMount(sandbox, "/mnt/dead") as mount:
        composed = pool.submit(compose, client, ["/mnt/dead/part"], DESTINATION)
        assert pause.reached.wait(20)
        for number in range(200):
            stat_and_leave(number)
        mount.wait_for_stuck(128 + 30)
        pause.resume.set()
        response = composed.result()
    assert (response.status, response.headers["X-Envd-Sources-Left"]) == (200, "1")


@pytest.mark.release_only
@pytest.mark.parametrize("room_elsewhere", ["64m", "4k"])
def test_overwrites_that_compete_for_a_disk_leave_old_or_new(client, sandbox, room_elsewhere):
    shrink_temporary_directories(sandbox, room_elsewhere)
    small_disk(sandbox, "16m")
    old, new, statuses = b"o" * 2_000_000, noise(7_000_000), []
    paths = [f"/disk/{name}" for name in "abc"]
    with ThreadPoolExecutor(3) as pool:
        for number in range(40):
            for path in paths:
                sandbox.path(path).write_bytes(b"")
            for path in paths:
                sandbox.path(path).write_bytes(old)
            responses = list(pool.map(client.upload, paths, [[new] if number % 2 else new] * 3))
            for path, response in zip(paths, responses, strict=True):
                expected = {200: new, 507: old}[response.status]
                is_right = sandbox.path(path).read_bytes() == expected
                assert is_right, response.status
                statuses.append(response.status)
    assert set(statuses) == {200, 507}
    assert sandbox.sh("ls -A /disk").split() == ["a", "b", "c"]


def test_a_program_takes_the_room_of_a_file_that_has_just_been_emptied(sandbox, start_daemon):
    def fill_the_disk(call):
        if call.file() == "/disk/f" and sandbox.path("/disk/f").stat().st_size == 0:
            sandbox.sh("cat /dev/zero >>/disk/filler 2>/dev/null; true")
        return 0

    small_disk(sandbox, "8m")
    sandbox.write("/disk/f", bytes(MIB), mode=0o640)
    client = supervise(sandbox, start_daemon, ["fallocate"], fill_the_disk).client
    assert client.upload("/disk/f", noise(MIB)).status == 200
    assert sandbox.read("/disk/f") == noise(MIB)
    assert sandbox.sh("stat -c %a /disk/f; ls -A /disk").split() == ["640", "f", "filler"]


def test_a_refused_overwrite_keeps_what_a_program_appends_meanwhile(sandbox, start_daemon):
    def append(call):
        sandbox.sh("echo appended >>/disk/f")
        return errno.EDQUOT

    small_disk(sandbox, "1m")
    sandbox.write("/disk/f", "old\n")
    client = supervise(sandbox, start_daemon, ["fallocate"], append).client
    assert client.upload("/disk/f", bytes(60 * KIB)).status == 507
    assert sandbox.read("/disk/f") == b"old\nappended\n"


@contextlib.contextmanager
def waiting_behind_another_name(sandbox, start_daemon, content):
    """An upload of /disk/link waits for one of /disk/f, the same file, which is to be b"first"."""

    def verdict(call):
        if call.name == "newfstatat" and call.file() == "/disk" and pause.reached.is_set():
            looks.append(call)
        return pause(call)

    pause, looks = Pause(lambda call: call.name == "ftruncate"), []
    sandbox.sh("ln /disk/f /disk/link")
    daemon = supervise(sandbox, start_daemon, ["ftruncate", "newfstatat"], verdict, True)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(daemon.client.upload, "/disk/f", b"first")
        assert pause.reached.wait(20)
        second = pool.submit(daemon.client.upload, "/disk/link", content)
        wait_until(lambda: len(looks) == 2, "it to find the file at its start, and at its end")
        yield daemon, second
        pause.resume.set()
    assert first.result().status == 200


def test_an_overwrite_counts_the_room_that_the_file_has_when_its_turn_comes(sandbox, start_daemon):
    small_disk(sandbox, "64k")
    sandbox.write("/disk/f", bytes(64 * KIB))
    with waiting_behind_another_name(sandbox, start_daemon, noise(60 * KIB)) as (_, second):
        sandbox.sh("mount -n -o remount,size=128k /disk; truncate -s 4k /disk/f")
        sandbox.sh("head -c 100k /dev/zero >/disk/filler")
    assert (second.result().status, sandbox.read("/disk/f")) == (507, b"first")


def test_no_last_copy_begins_after_sigterm(sandbox, start_daemon):
    small_disk(sandbox, "1m")
    sandbox.write("/disk/f", "old")
    with waiting_behind_another_name(sandbox, start_daemon, b"second") as (daemon, second):
        terminate(daemon)
    assert (daemon.wait(), second.result().status, sandbox.read("/disk/f")) == (0, 503, b"first")


def test_a_tar_holds_nothing_unfinished(client, sandbox):
    body = make_archive(member("first", b"1"), member("second", noise(MIB)))
    with begin_tar(client, body, 100 * KIB):
        wait_for_unfinished_file(sandbox)
        sandbox.write(f"{TOP}/.envd-stage-move/copy", "as a Move across filesystems has it")
        assert download_tar(client, TOP) == {"first": b"1"}


@pytest.mark.release_only
def test_a_file_of_up_to_a_mebibyte_never_breaks_off(client, sandbox):
    """A program rewrites one, so that it is seen at any length; the daemon overwrites the other."""
    sandbox.write("/tmp/model", noise(600_000))
    sandbox.write("/tmp/by-program", b"")
    sandbox.write("/tmp/d/by-daemon", noise(MIB))
    writer = sandbox.popen("while :; do dd status=none bs=8k </tmp/model >/tmp/by-program; done")
    lengths = set()
    while len(lengths) < 20:
        body = client.download("/tmp/by-program").body
        lengths.add(len(body))
        assert len(body) <= 600_000
    writer.kill()

    with contextlib.ExitStack() as stack:
        stalled = [stack.enter_context(client.connection()) for _ in range(2)]
        stalled[0].send_request("GET", "/files?path=/tmp/d/by-daemon", {})
        stalled[1].send_request("GET", "/files?path=/tmp/d&format=tar", {})
        file, tar = (each.begin_response() for each in stalled)
        start = tar.read(512)
        assert client.upload("/tmp/d/by-daemon", b"newer").status == 200
        assert file.read() == archive(start + tar.read())["by-daemon"] == noise(MIB)


@pytest.fixture
def small_daemon(sandbox, start_daemon):
    """The limit of a container with 256 MiB gives a budget of 64 MiB."""
    sandbox.show_memory_limit(256 * MIB)
    return start_daemon()


@pytest.mark.release_only
def test_stalled_downloads_of_small_files_leave_memory_for_other_calls(small_daemon, sandbox):
    client = small_daemon.client
    sandbox.write("/tmp/f", noise(MIB))
    sandbox.sh("mkdir /tmp/d; cd /tmp/d; seq -f %0200g 10000 | xargs touch")
    with contextlib.ExitStack() as stack:
        responses = []
        for _ in range(80):
            connection = stack.enter_context(client.connection())
            connection.send_request("GET", "/files?path=/tmp/f", {})
            responses.append(connection.begin_response())
        assert len(client.call("ListDir", {"path": "/tmp/d"})["entries"]) == 10000
        assert {each.read() for each in responses} == {noise(MIB)}


@pytest.mark.release_only
def test_stalled_tars_of_small_files_stay_near_the_budget(small_daemon, sandbox):
    """Compressed, so that little of what each one holds is waiting to be sent."""
    sandbox.sh("mkdir /tmp/d; seq 1000000 | split -b 1M - /tmp/d/")
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            connection = stack.enter_context(small_daemon.client.connection())
            connection.send_request("GET", "/files?path=/tmp/d&format=tar", ACCEPT_GZIP)
            connection.begin_response().read(1)
        assert small_daemon.memory("VmHWM") < 150 * MIB


def test_a_removed_file_is_no_success_on_any_of_its_paths(client, sandbox):
    for change in "rm /tmp/d/f", "mv /tmp/d /tmp/e; rm /tmp/e/f":
        with begin_upload(client, "/tmp/d/f", MIB) as upload:
            upload.send(noise(MIB)[:-1])
            wait_until(lambda: sandbox.sh("find /tmp -type f -size +0"))
            sandbox.sh(change)
            upload.send(b"x")
            status, message = failure(upload.read_response())
        assert (status, "removed" in message) == (409, True)
