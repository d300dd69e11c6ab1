"""The Python SDKs, through a sandbox's whole life."""

import contextlib
import datetime
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.client import Client
from support.waiting import wait_until

pytestmark = [pytest.mark.heavy, pytest.mark.sdks("latest-sync", "2.31.0-sync")]
latest_only = pytest.mark.sdks("latest-sync")


def output(sandbox, command):
    return sandbox.commands.run(command).stdout.strip()


def curl(*arguments):
    return subprocess.check_output(["curl", "-sS", "--fail-with-body", *arguments], text=True)


def listed(e2b, limit=None, **query):
    """The ids, page by page."""
    pages, paginator = [], e2b.Sandbox.list(e2b.SandboxQuery(**query), limit=limit)
    while paginator.has_next:
        pages.append([each.sandbox_id for each in paginator.next_items()])
    return pages


def test_each_sandbox_is_a_machine_of_its_own(sbx, e2b, server):
    sbx.files.write("/tmp/mine", "first")
    site = e2b.Sandbox.create("site", envs={"WORD": "é $x"}, metadata={"job": "7"})

    assert curl(site.get_host(8000)).strip() == str(site.commands.list()[0].pid)
    assert not site.files.exists("/tmp/mine")
    assert output(site, "echo $WORD $E2B_SANDBOX_ID") == f"é $x {site.sandbox_id}"
    assert output(sbx, "echo $WORD $(cat /tmp/mine)") == "first"
    info = site.get_info()
    assert (info.template_id, info.metadata, info.memory_mb) == ("site", {"job": "7"}, 256)

    # Of the same template, and refused by the daemon itself.
    kept = Client(token=server.environment["ENVD_TOKEN"])
    assert kept.get("/envs").status == 200
    assert kept.using(token=sbx._envd_access_token).get("/envs").status == 401
    named = {"E2b-Sandbox-Id": sbx.sandbox_id}
    assert kept.using(port=server.port).get("/envs", headers=named).status == 401

    with pytest.raises(e2b.SandboxException, match="no template or snapshot 'sight'.*, site"):
        e2b.Sandbox.create("sight")

    machines = len(server.machines())
    assert (sbx.kill(), sbx.is_running(), sbx.kill()) == (True, False, False)
    assert (site.is_running(), len(server.machines())) == (True, machines - 1)
    with pytest.raises(e2b.NotFoundException):
        e2b.Sandbox.connect(sbx.sandbox_id)


def test_listing_and_timeouts(sbx, e2b, server):
    odd = {"a&b": "50% é=1"}
    brief = e2b.Sandbox.create(metadata=odd | {"x": "y"}, timeout=100)
    sleeper = e2b.Sandbox.create(metadata=odd, lifecycle={"on_timeout": "pause"})
    ids = [sleeper.sandbox_id, brief.sandbox_id, sbx.sandbox_id, server.first_id]
    assert listed(e2b, limit=3) == [ids[:3], ids[3:]]
    assert listed(e2b, metadata=odd) == [ids[:2]]
    assert listed(e2b, metadata=odd | {"x": "y"}) == [ids[1:2]]

    def seconds_left():
        return (brief.get_info().end_at - datetime.datetime.now(datetime.UTC)).total_seconds()

    assert 40 < seconds_left() <= 100
    brief.connect(timeout=1000)
    brief.connect(timeout=1)
    assert 900 < seconds_left() <= 1000

    brief.set_timeout(1)
    sleeper.set_timeout(1)
    wait_until(lambda: not brief.is_running() and not sleeper.is_running(), "both to expire", 60)
    assert listed(e2b, state=[e2b.SandboxState.PAUSED]) == [ids[:1]]
    assert listed(e2b, state=[e2b.SandboxState.RUNNING]) == [ids[2:]]
    assert sleeper.kill()
    assert listed(e2b) == [ids[2:]]


class Workload:
    """A process that waits for input, a polling watcher and a server on loopback."""

    def __init__(self, sbx):
        sbx.files.write("/tmp/work/index.html", "hello")
        self.watcher = sbx.files.watch_dir("/tmp/work")
        self.server = sbx.commands.run(
            "exec busybox httpd -f -p 127.0.0.1:8000 -h /tmp/work", background=True
        )
        self.reader = sbx.commands.run(
            "read line; echo $line >/tmp/work/reply; echo $line", background=True, stdin=True
        )
        assert curl(sbx.get_host(8000)) == "hello"

    def check(self, sbx, word):
        assert {each.pid for each in sbx.commands.list()} == {self.server.pid, self.reader.pid}
        assert not sbx.files.exists("/tmp/work/reply")
        reader = sbx.commands.connect(self.reader.pid)
        sbx.commands.send_stdin(self.reader.pid, f"{word}\n")
        assert reader.wait().stdout == f"{word}\n"
        assert curl(sbx.get_host(8000)) == "hello"
        before = time.time()
        assert before - 1 <= int(output(sbx, "date +%s")) <= time.time()


def test_work_survives_a_pause(sbx, e2b, server):
    workload = Workload(sbx)
    sbx.commands.run("date -s @1000000000")
    machines = len(server.machines())

    sbx.pause()
    assert (sbx.is_running(), len(server.machines())) == (False, machines - 1)
    assert sbx.get_info().state == e2b.SandboxState.PAUSED
    resumed = e2b.Sandbox.connect(sbx.sandbox_id)

    assert resumed.is_running()
    workload.check(resumed, "resumed")
    wait_until(lambda: "reply" in [each.name for each in workload.watcher.get_new_events()])
    assert resumed.kill()
    assert not [*(server.state / "sandboxes").glob(sbx.sandbox_id)]


def test_forks_are_independent(sbx, e2b, server):
    workload = Workload(sbx)
    snapshot = sbx.create_snapshot(name="before")
    workload.check(sbx, "original")
    assert [(each.snapshot_id, each.names) for each in sbx.list_snapshots().next_items()] == [
        (snapshot.snapshot_id, ["before"])
    ]
    assert sbx.kill()

    forks = [e2b.Sandbox.create(each) for each in (snapshot.snapshot_id, "before")]
    assert e2b.Sandbox.delete_snapshot(snapshot.snapshot_id)
    for fork in forks:
        workload.check(fork, fork.sandbox_id)
    assert len({each._envd_access_token for each in [sbx, *forks]}) == 3
    named = {"E2b-Sandbox-Id": forks[0].sandbox_id}
    parent = Client(port=server.port, token=sbx._envd_access_token)
    assert parent.get("/envs", headers=named).status == 401
    assert output(forks[0], "stat -c %U:%a /etc/envd/token") == "root:600"
    grandchild = e2b.Sandbox.create(forks[0].create_snapshot().snapshot_id)
    assert grandchild.files.read("/tmp/work/reply") == f"{forks[0].sandbox_id}\n"

    assert not e2b.Sandbox.delete_snapshot(snapshot.snapshot_id)
    assert sbx.list_snapshots().next_items() == []
    with pytest.raises(e2b.SandboxException, match="no template or snapshot"):
        e2b.Sandbox.create("before")


@latest_only
def test_forks_draw_different_random_numbers(sbx, e2b):
    """Even a process that was in the snapshot, and from its first draw after it."""
    draw = "until [ $(($(date +%s))) -gt 1000000900 ]; do sleep 0.1; done; "
    draw += "for i in 1 2 3 4 5 6 7 8; do head -c 16 /dev/urandom | busybox xxd -p; done"
    sbx.commands.run("date -s @1000000000")  # So that it draws as soon as the clock is set.
    process = sbx.commands.run(
        f"{{ {draw}; }} >/tmp/part; mv /tmp/part /tmp/drawn", background=True
    )
    reseeds = "dmesg | grep 'crng reseeded' | wc -l"
    before = int(output(sbx, reseeds))
    snapshot = sbx.create_snapshot()
    process.wait()

    forks = [e2b.Sandbox.create(snapshot.snapshot_id) for _ in range(2)]
    drawn = "until [ -e /tmp/drawn ]; do sleep 0.1; done; cat /tmp/drawn"
    assert len({line for each in [sbx, *forks] for line in output(each, drawn).split()}) == 24
    # The kernel also reseeds now and then by itself, which could hide a fault.
    assert [int(output(each, reseeds)) for each in forks] == [before + 1] * 2


def test_urls_metrics_and_ports_reach_the_right_sandbox(sbx, e2b, server):
    site = e2b.Sandbox.create("site")
    path = "/tmp/a b+é"
    for each in sbx, site:
        curl(each.upload_url(path, use_signature_expiration=600), "-F", f"file={each.sandbox_id}")
    for each in sbx, site:
        assert each.files.read(path) == each.sandbox_id
        assert curl(each.download_url(path, user="user")) == each.sandbox_id
    forged = sbx.download_url(path).replace("path=/tmp", "path=/etc").replace("%2Ftmp", "%2Fetc")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(forged)

    # As the Code Interpreter's SDK calls its server.
    headers = ["-H", f"E2b-Sandbox-Id: {site.sandbox_id}", "-H", "E2b-Sandbox-Port: 8000"]
    assert int(curl(server.environment["E2B_SANDBOX_URL"], *headers)) == site.commands.list()[0].pid

    before = site.get_metrics()[-1]
    assert (before.cpu_count, 150 << 20 < before.mem_total < 256 << 20) == (1, True)
    site.commands.run("fallocate -l 100M /var/tmp/large")
    wait_until(lambda: site.get_metrics()[-1].disk_used > before.disk_used + (90 << 20))
    assert site.get_metrics(end=before.timestamp)[-1] == before
    assert len({each.disk_used >> 24 for each in sbx.get_metrics()}) == 1


@latest_only
def test_what_is_not_served_says_what_to_do(sbx, e2b):
    create = e2b.Sandbox.create
    for call, advice in [
        (sbx.fork, "take a snapshot"),
        (lambda: sbx.update_network({"allow_internet_access": False}), "--network"),
        (lambda: sbx.pause(mode="filesystem"), "with its memory"),
        (lambda: e2b.Volume.create("data"), "files.write"),
        (lambda: e2b.Template.exists("base"), "bake a disk"),
        (lambda: e2b.Sandbox.delete_snapshot("site"), "is a baked disk"),
        (lambda: create(memory_mb=4096), "--memory"),
        (lambda: create(mcp={}), "bake a disk"),
        (lambda: create(network={"allow_public_traffic": False}), "--network"),
        (lambda: create(volume_mounts={"/data": "data"}), "files.write"),
        (lambda: create(lifecycle={"on_timeout": "pause", "auto_resume": True}), "connect"),
    ]:
        with pytest.raises(Exception, match=f"501: .*{advice}"):
            call()
    assert sbx.is_running()


@latest_only
def test_a_repeated_create_gives_the_same_sandbox(sbx, e2b):
    with ThreadPoolExecutor() as pool:
        twins = pool.map(lambda _: e2b.Sandbox.create(idempotency_key="once"), range(2))
    assert len({each.sandbox_id for each in twins}) == 1


@latest_only
def test_ten_run_at_once_and_no_more(sbx, e2b, server):
    def create(_):
        with contextlib.suppress(e2b.RateLimitException):
            return e2b.Sandbox.create()

    with ThreadPoolExecutor(9) as pool:
        made = [each for each in pool.map(create, range(9)) if each]
        ten = [e2b.Sandbox.connect(server.first_id), sbx, *made]
        assert len(ten) == len(server.machines()) == 10
        answers = pool.map(lambda each: output(each, "echo $E2B_SANDBOX_ID"), ten)
        assert [*answers] == [each.sandbox_id for each in ten]
    with pytest.raises(e2b.RateLimitException, match="10 sandboxes are running.*--max-sandboxes"):
        e2b.Sandbox.create()
