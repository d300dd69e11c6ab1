"""The handover file, read and written by field number, as E2B's daemon would."""

import pytest

from api.host.conftest import iptables, metadata, start_hosted  # noqa: F401 (fixtures)
from api.ports.helpers import assert_reachable
from api.ports.test_switch import (  # noqa: F401 (a fixture)
    RECORD,
    assert_closed,
    never_reachable,
    server,
)
from api.upgrade.helpers import (
    HANDOVER,
    NOTHING_CARRIED,
    answers,
    decode,
    encode,
    init_after_upgrade,
    upgrade,
)
from support.connect import RpcError
from support.waiting import wait_until

ABSENT = -1

# Plays the old image: starts children, leaves their pipes where the contract says, and executes
# the daemon once the test has written the file.
OLD_IMAGE = """#!/bin/bash
mkfifo /tmp/{out,err,in,go}
(exec >/tmp/out 2>/tmp/err </tmp/in; echo early; cat; echo bye >&2; kill -TERM $BASHPID) &
cat=$!
exec 200</tmp/out 201</tmp/err 202>/tmp/in
setsid sh -c 'sleep 600 & touch /tmp/forked; wait' 200<&- 201<&- 202>&- &
echo $cat $! >/tmp/pids.new && mv /tmp/pids.new /tmp/pids
read -r </tmp/go
exec "$@" --resume-handover
"""

# Plays the new image: notes what it was given, and then lets the real daemon carry on.
NEW_IMAGE = f"""#!/bin/bash
[ "${{@: -1}}" = -version ] && exec echo 0.12.0
cp -p {HANDOVER} /tmp/handover
for fd in /proc/$$/fd/2[0-4]?; do echo "${{fd##*/}} $(readlink $fd)"; done >/tmp/descriptors
exec /usr/bin/envd "$@"
""".encode()


class OldImage:
    def __init__(self, sandbox, start_daemon):
        self._sandbox = sandbox
        sandbox.write("/tmp/old-image", OLD_IMAGE, mode=0o755)
        self.daemon = start_daemon(wrapper=["/tmp/old-image"], wait=False)
        wait_until(
            lambda: sandbox.path("/tmp/pids").exists() and sandbox.path("/tmp/forked").exists()
        )
        self.cat, self.socat = map(int, sandbox.read("/tmp/pids").split())

    def process(self):
        command = {1: "cat", 2: ["-u"], 3: {1: "A", 2: "b"}, 4: "/tmp"}
        fields = {1: self.cat, 2: "old", 3: True, 4: "user", 5: command}
        return fields | {6: 200, 7: 201, 8: 202, 9: ABSENT}

    def hand_over(self, state):
        self._sandbox.write(HANDOVER, encode({1: 1, 2: "0.10.2", **state}), mode=0o600)
        self._sandbox.write("/tmp/go", "\n")
        wait_until(lambda: answers(self.daemon.client), "the new image to answer /health")
        return self.daemon.client


@pytest.fixture
def old(sandbox, start_daemon):
    return OldImage(sandbox, start_daemon)


@pytest.fixture
def resume(sandbox, start_daemon):
    """Starts a daemon on a handover file, with no children."""

    def start(content):
        if content is not None:
            sandbox.write(HANDOVER, encode(content) if isinstance(content, dict) else content)
        return start_daemon("--resume-handover").client

    return start


def test_an_adopted_process_is_served_and_ends_as_any_other(old):
    client = old.hand_over({3: old.process()})
    assert init_after_upgrade(client) == NOTHING_CARRIED | {"procs": 1}
    config = {"cmd": "cat", "args": ["-u"], "envs": {"A": "b"}, "cwd": "/tmp"}
    assert client.call("List") == {"processes": [{"config": config, "pid": old.cat, "tag": "old"}]}

    process = client.attach(tag="old")
    client.call("SendInput", {"process": {"tag": "old"}, "input": {"stdin": b"late"}})
    client.call("CloseStdin", {"process": {"tag": "old"}})
    assert (process.wait().stdout, process.stderr) == (b"early\nlate", b"bye\n")
    assert (process.exit_code, process.end["status"]) == (-1, "signal: terminated")


def test_an_overdue_process_is_killed_at_the_thaw(old, sandbox):
    client = old.hand_over({3: old.process() | {10: 1}})
    for _ in range(20):
        client.get("/health")
    assert b"(sleeping)" in sandbox.read(f"/proc/{old.cat}/status")
    init_after_upgrade(client)
    wait_until(lambda: not sandbox.path(f"/proc/{old.cat}").exists(), "the kill and the reaping")


def test_an_ending_is_dropped_if_its_pid_is_live_again(old):
    stale = {1: old.cat, 2: "stale", 3: True, 4: {2: True, 3: "exit status 0"}, 5: 30000}
    client = old.hand_over({3: old.process(), 4: stale})
    init_after_upgrade(client)
    with pytest.raises(RpcError, match=r"^not_found"):
        client.attach(tag="stale")


def test_a_bridge_is_killed_with_its_group_and_a_stranger_is_not(old, sandbox):
    stranger = sandbox.popen("echo $$ >/tmp/stranger; exec sleep 601")
    wait_until(lambda: sandbox.sh("pgrep -fx 'sleep 601' || true"))
    pids = [old.socat, int(sandbox.read("/tmp/stranger")), 0, -1]
    bridges = [{1: "9-3000", 2: 3000, 3: 9, 4: 4, 5: pid} for pid in pids]
    assert init_after_upgrade(old.hand_over({7: bridges})) == NOTHING_CARRIED
    wait_until(lambda: not sandbox.sh(f"pgrep -g {old.socat} || true"), "the group to be reaped")
    assert stranger.poll() is None


def test_endings_watchers_and_defaults_are_restored(resume, sandbox):
    sandbox.sh("mkdir /tmp/watched", user="user")
    killed = {1: 1, 3: "signal: killed", 4: "signal: killed"}  # As a sint32, 1 is -1.
    event = {1: "seen", 2: 2, 3: {1: "seen", 2: 1, 4: 5}}
    client = resume(
        {
            1: 3,
            4: {1: 4242, 2: "job", 3: True, 4: killed, 5: 30000},
            5: {1: "w1", 2: "/tmp/watched", 5: event},
            9: {1: "user", 2: "/tmp", 3: True},
            77: "a field from the future",
        }
    )
    assert init_after_upgrade(client) == NOTHING_CARRIED | {"retained": 1, "watchers": 1}
    assert client.attach(tag="job").wait().end == {
        "exitCode": -1,
        "status": "signal: killed",
        "error": "signal: killed",
    }
    entry = {"name": "seen", "type": "FILE_TYPE_FILE", "size": "5"}
    assert client.call("GetWatcherEvents", {"watcherId": "w1"})["events"] == [
        {"name": "seen", "type": "EVENT_TYPE_WRITE", "entry": entry}
    ]
    assert client.run("echo $USER $PWD; mkdir watched/new").stdout == b"user /tmp\n"
    assert client.call("GetWatcherEvents", {"watcherId": "w1"})["events"][0]["name"] == "new"


@pytest.mark.parametrize(("ours", "expected"), [([], "theirs"), ([{1: "A", 2: "ours"}], "ours")])
def test_variables_come_from_the_defaults_unless_our_own_field_has_them(resume, ours, expected):
    theirs = [{1: "A", 2: "theirs"}, {1: "E2B_SANDBOX", 2: "forged"}]
    client = resume({1: 1, 9: {4: theirs}, 1000: ours})
    assert init_after_upgrade(client) == NOTHING_CARRIED | {"env_vars": 1}
    assert client.get("/envs").json() == {"A": expected, "E2B_SANDBOX": "false"}


@pytest.mark.parametrize("record", [None, "on"])
def test_forwarding_that_was_off_is_off_from_the_start(resume, sandbox, peer, server, record):  # noqa: F811
    if record:
        sandbox.write(RECORD, record)
    with never_reachable(peer):
        client = resume({1: 4, 11: True})
        init_after_upgrade(client)
        assert_closed(client)
        upgrade(client)
        init_after_upgrade(client)
        assert_closed(client)
    assert sandbox.read(RECORD) == b"off"


@pytest.mark.parametrize("record", [None, "off"])
def test_a_handover_without_the_switch_forwards_with_no_hold(
    start_hosted,  # noqa: F811
    sandbox,
    peer,
    server,  # noqa: F811
    record,
):
    if record:
        sandbox.write(RECORD, record)
    sandbox.write(HANDOVER, encode({1: 1}))
    start_hosted("--resume-handover")
    assert_reachable(peer, server)
    wait_until(lambda: sandbox.path(RECORD).exists() and sandbox.read(RECORD) == b"on")


def test_a_failed_handover_leaves_forwarding_to_the_record(resume, sandbox, peer, server):  # noqa: F811
    sandbox.write(RECORD, "off")
    with never_reachable(peer):
        client = resume({1: 5})
        assert init_after_upgrade(client)["failed"]
        assert_closed(client)


def test_nonsense_in_the_file_cannot_take_the_daemons_descriptors(resume):
    processes = [{}, {1: 1, 6: 3, 7: 4, 8: 5, 9: 6}, {1: 2**32 - 1, 4: "odd", 6: 200, 7: 200}]
    watchers = [{}, 7, b"\x0a\x7f", {1: "w", 2: "/tmp", 5: b"\x0a\x7f"}]
    client = resume({1: 1, 3: processes, 4: {}, 5: watchers, 6: {}, 10: [0, -1]})
    outcome = init_after_upgrade(client)
    assert (outcome["failed"], outcome["procs"], outcome["procs_failed"]) == (False, 3, 3)
    assert (outcome["watchers"], outcome["watchers_failed"]) == (4, 4)
    assert client.run("echo well").stdout == b"well\n"


@pytest.mark.parametrize(
    ("content", "failed"),
    [
        (None, False),
        (b"\x1a\x7fcut short", True),
        ({9: {1: "user"}, 4: b"\x1a\x7f"}, True),
        ({1: 5, 9: {1: "user"}}, True),
    ],
    ids=["missing", "damaged", "damaged within", "too new"],
)
def test_a_daemon_without_a_usable_file_serves_on(resume, sandbox, content, failed):
    client = resume(content)
    assert client.get("/envs").status == 401
    assert init_after_upgrade(client) == NOTHING_CARRIED | {"failed": failed}
    assert client.run("echo $USER").stdout == b"root\n"
    assert not sandbox.path(HANDOVER).exists()


def test_what_is_written_for_processes(client, sandbox):
    client.init()
    hour = {"Connect-Timeout-Ms": "3600000"}
    piped = client.start(["cat", "-u"], tag="", envs={"A": "b"}, cwd="/tmp", headers=hour)
    terminal = client.start(["cat"], pty={"size": {"cols": 80, "rows": 24}})
    system = client.start(["sleep", "600"], tag="_system", stdin=False)
    upgrade(client, NEW_IMAGE)

    assert sandbox.path("/tmp/handover").stat().st_mode & 0o777 == 0o600
    state = decode(sandbox.read("/tmp/handover"))
    assert state[2] == [sandbox.sh("envd -version").strip().encode()]
    first, second, third = (
        {number: values[0] for number, values in decode(each).items() if number < 1000}
        for each in state[3]
    )
    assert 3_500_000 < first.pop(10) <= 3_600_000
    assert decode(first.pop(5)) == decode(
        encode({1: "cat", 2: "-u", 3: {1: "A", 2: "b"}, 4: "/tmp"})
    )
    del second[5], third[5]
    assert first == {1: piped.pid, 3: 1, 4: b"user", 6: 200, 7: 201, 8: 202, 9: ABSENT}
    assert second == {1: terminal.pid, 4: b"pty", 6: ABSENT, 7: ABSENT, 8: ABSENT, 9: 208}
    tagged = {1: system.pid, 2: b"_system", 3: 1, 4: b"system"}
    assert third == tagged | {6: 210, 7: 211, 8: ABSENT, 9: ABSENT}
    opened = dict(line.split() for line in sandbox.read("/tmp/descriptors").decode().splitlines())
    assert opened.pop("208").endswith("ptmx")
    assert {fd: target[:5] for fd, target in opened.items()} == dict.fromkeys(
        ["200", "201", "202", "210", "211"], "pipe:"
    )


@pytest.mark.parametrize(
    ("fields", "schema", "defaults"),
    [
        ({}, 1, None),
        ({"defaultUser": "root"}, 1, {1: "root"}),
        ({"defaultUser": "user"}, 3, {1: "user"}),
        ({"defaultWorkdir": "/tmp"}, 3, {2: "/tmp", 3: True}),
        ({"exposeLocalhostPorts": False}, 4, None),
        ({"exposeLocalhostPorts": True}, 1, None),
        ({"envVars": {"A": "é", "E2B_SANDBOX": "x"}}, 1, {4: {1: "A", 2: "é"}}),
    ],
)
def test_the_lowest_schema_that_holds_the_defaults_is_written(
    client, sandbox, fields, schema, defaults
):
    client.init(accessToken="secret", **fields)
    upgrade(client, NEW_IMAGE)
    written = sandbox.read("/tmp/handover")
    assert decode(written)[1] == [schema]
    assert decode(written).get(11) == ([1] if schema == 4 else None)
    assert decode(written).get(9) == (defaults and [encode(defaults)])
    assert b"secret" not in written


def test_mounts_and_the_guests_own_freezes_are_passed_on(resume, sandbox):
    mount = {1: "/mnt/volume", 2: "life-1"}
    client = resume({1: 2, 6: mount, 8: ["docker/a", "paused"]})
    # Nothing serves this, so it succeeds only because the volume counts as mounted.
    volumes = [{"nfs_target": "127.0.0.1:/volume", "path": "/mnt/volume"}]
    init_after_upgrade(client, volumeMounts=volumes, lifecycleID="life-1")
    upgrade(client, NEW_IMAGE)
    state = decode(sandbox.read("/tmp/handover"))
    assert (state[1], state[6], state[8]) == ([2], [encode(mount)], [b"docker/a", b"paused"])
