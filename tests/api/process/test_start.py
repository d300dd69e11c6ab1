"""What a process starts with, and the ways in which a start can fail."""

import json
import os
import re
import subprocess

import pytest

from api.process.helpers import (
    MIB,
    TERMINAL,
    count_descriptors,
    fails_with,
    kill,
    listed,
    proc_file,
)
from api.upgrade.helpers import upgrade
from support import throwaway_root
from support.waiting import wait_until


def test_a_process_has_its_users_ids_and_home(client, each_codec):
    process = client.using(user="user").run("id -u; id -g; id -G; pwd")
    assert process.stdout == b"1000\n1000\n1000 2000\n/home/user\n"


def test_later_variables_win_and_nothing_else_is_passed_on(client):
    client.init(envVars={"A": "default", "B": "default", "USER": "alias"})
    output = client.using(user="user").run(["env"], envs={"B": "mine", "EMPTY": ""}).stdout
    assert sorted(output.decode().splitlines()) == [
        "A=default",
        "B=mine",
        "E2B_SANDBOX=false",
        "EMPTY=",
        "HOME=/home/user",
        "LOGNAME=user",
        f"PATH={throwaway_root.PATH}",
        "USER=alias",
    ]


@pytest.mark.daemon(
    wrapper=["nice", "-n", "5", "ionice", "-c", "3", "env", "--ignore-signal", "--block-signal"],
    rlimits={"nofile": (300, 900)},
)
def test_a_process_inherits_none_of_the_daemons_state(client, sandbox):
    sandbox.sh("rm /usr/bin/nice /bin/sh")
    status = client.run(["cat", "/proc/self/status", "/proc/self/limits"]).stdout.decode()
    for field in "SigBlk", "SigIgn", "NoNewPrivs":
        assert re.search(rf"{field}:\s+0+\n", status)
    assert re.search(r"Max open files +300 +900 ", status)
    assert re.search(r"Max core file size +0 +0 ", status)
    assert client.run(["cat", "/proc/self/oom_score_adj"]).stdout == b"100\n"
    assert client.run(["cut", "-d ", "-f19", "/proc/self/stat"]).stdout == b"0\n"
    assert client.run(["ionice"]).stdout == b"best-effort: prio 4\n"


@pytest.mark.daemon(wrapper=["bash", "-c", 'exec "$@" 9</etc/passwd', "-"])
@pytest.mark.parametrize("fields", [{}, {"pty": TERMINAL}])
def test_a_process_has_three_descriptors(client, sandbox, fields):
    process = client.start("echo ready; read", **fields)
    process.read_until(b"ready", "pty" if fields else "stdout")
    assert sorted(os.listdir(sandbox.path(f"/proc/{process.pid}/fd"))) == ["0", "1", "2"]


def test_each_has_a_session_and_a_group_which_only_a_terminal_leads(client, daemon):
    command = ["cut", "-d ", "-f5,6", "/proc/self/stat"]
    plain, terminal = client.run(command), client.run(command, pty=TERMINAL)
    group, session = map(int, plain.stdout.split())
    assert group == session not in (plain.pid, daemon.inner_pid)
    assert list(map(int, terminal.pty.split())) == [terminal.pid, terminal.pid]


@pytest.mark.parametrize("fields", [{}, {"pty": TERMINAL}])
def test_a_user_can_open_the_standard_streams_by_name(client, fields):
    command = "echo hi > /dev/stderr && : </dev/stdin"
    process = client.using(user="user").start(command + "&& echo he > /dev/stdout", **fields).wait()
    assert process.exit_code == 0
    assert (process.stderr + process.stdout + process.pty).split() == [b"hi", b"he"]


def test_sudo_works(client):
    assert client.using(user="user").run("sudo id -un").stdout == b"root\n"


def test_the_program_is_found_in_the_childs_own_path(client, sandbox):
    sandbox.write("/tmp/first/tool", "not executable")
    sandbox.write("/tmp/second/tool", 'echo "no interpreter line: $1"', mode=0o755)
    path = "/root:/nowhere:/tmp/first:/tmp/second"
    process = client.using(user="user").run(["tool", "fine"], envs={"PATH": path})
    assert process.stdout == b"no interpreter line: fine\n"


@pytest.mark.parametrize(
    ("program", "code", "cause"),
    [
        ("nosuch", 127, "not found"),
        ("/etc/passwd/x", 127, "not found"),
        ("/etc/passwd", 126, "permission denied"),
        ("passwd", 126, "permission denied"),
        ("/tmp", 126, "permission denied"),
    ],
)
def test_a_program_that_cannot_run_explains_itself(client, program, code, cause):
    process = client.using(user="user").run([program], envs={"PATH": "/root:/etc"})
    assert process.exit_code == code
    assert process.stderr.decode() == f"envd: cannot run '{program}': {cause}\n"


def test_the_directory_is_resolved_like_any_path(client, sandbox):
    sandbox.sh("mkdir ~/app", user="user")
    client.init(defaultUser="user", defaultWorkdir="/tmp")
    places = [client.run(["pwd"], cwd=cwd).stdout for cwd in (None, "", "app", "~", "/etc")]
    assert b"".join(places) == b"/tmp\n/tmp\n/home/user/app\n/home/user\n/etc\n"


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        (["true"], {"cwd": "/nowhere"}, "'/nowhere': no such file"),
        (["true"], {"cwd": "/etc/passwd"}, "not a directory"),
        (["true"], {"cwd": "/root"}, "permission denied"),
        (["true"], {"cwd": "~root"}, ""),
        (["true"], {"envs": {"A=B": "c"}}, "holds '='"),
        (["true"], {"pty": {"size": {"cols": 65536}}}, "65535"),
        ([""], {}, "no command"),
        (["true", "x" * 200_000], {}, "too long"),
        (["true", "x" * 7 * MIB], {}, "too long"),
    ],
    ids=range(9),
)
def test_a_bad_start_leaves_nothing_behind(client, daemon, command, options, words):
    with fails_with("invalid_argument", words):
        client.using(user="user").start(command, **options)
    assert listed(client) == []
    wait_until(lambda: not daemon.children())
    assert count_descriptors(daemon, "ptmx") == 0


def test_a_tag_has_a_limit(client):
    with fails_with("resource_exhausted", "65536"):
        client.start("true", tag="x" * 65537)


@pytest.mark.daemon(rlimits={"nofile": (64, 64)})
def test_running_out_of_descriptors_is_survived(client):
    started = []
    with fails_with("resource_exhausted"):
        for _ in range(64):
            started.append(client.start(["sleep", "99"]))
            started[-1].close()
    assert client.get("/health").status == 204
    for process in started:
        kill(client, process)
    wait_until(lambda: not listed(client))
    assert client.run("echo again").stdout == b"again\n"


@pytest.mark.daemon(rlimits={"nproc": 2})
def test_running_out_of_processes_is_resource_exhausted(client):
    with fails_with("resource_exhausted"):
        for _ in range(8):
            client.using(user="nobody").start(["sleep", "99"], cwd="/")


def mount_dead_filesystem(sandbox):
    """Whoever enters /mnt waits, until the process that this returns is killed."""
    mount = "mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other dead /mnt"
    holder = sandbox.popen(
        f"exec 3<>/dev/fuse; {mount} && echo && exec sleep 99", stdout=subprocess.PIPE
    )
    assert holder.stdout.readline() == b"\n"
    return holder


def test_a_start_that_its_user_stops_goes_on(client, sandbox):
    client.init()
    holder = mount_dead_filesystem(sandbox)
    stuck = client.using(user="user").stream("Start", {"process": {"cmd": "true", "cwd": "/mnt"}})
    wait_until(lambda: sandbox.sh("pgrep -u user || true"), "the child to be the user's")
    sandbox.sh("kill -STOP -1", user="user")
    holder.kill()
    with fails_with("invalid_argument", "/mnt"):
        next(stuck)
    upgrade(client)


def test_a_stuck_start_holds_up_no_other_and_dies_at_its_deadline(client, daemon, sandbox):
    holder = mount_dead_filesystem(sandbox)
    request = {"process": {"cmd": "true", "cwd": "/mnt"}}
    stuck = client.stream("Start", request)
    wait_until(lambda: len(daemon.children()) == 2, "the child and its launcher")
    waiting = daemon.children()

    assert client.run("echo free").stdout == b"free\n"
    with fails_with("deadline_exceeded"):
        next(client.stream("Start", request, {"Connect-Timeout-Ms": 200}))
    wait_until(lambda: daemon.children() == waiting)
    assert client.run("pgrep -x envd").stdout == b"%d\n" % daemon.inner_pid

    holder.kill()
    with fails_with("invalid_argument", "/mnt"):
        next(stuck)


def test_the_daemon_keeps_its_own_oom_score(client, daemon, sandbox):
    sandbox.path(f"/proc/{daemon.inner_pid}/oom_score_adj").write_text("7")
    for _ in range(20):
        assert client.run(["cat", "/proc/self/oom_score_adj"]).stdout == b"100\n"
    assert proc_file(sandbox, daemon.inner_pid, "oom_score_adj") == "7\n"


def test_without_a_home_directory_a_command_runs_in_the_root(client):
    assert client.using(user="nobody").run("pwd; echo $HOME").stdout == b"/\n/nonexistent\n"
    with fails_with("invalid_argument", "/nonexistent"):
        client.using(user="nobody").start("pwd", cwd="~")


@pytest.mark.daemon(wrapper=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
def test_root_without_capabilities_runs_commands_as_itself(client):
    assert client.run("id -un").stdout == b"root\n"
    assert client.run("tty", pty=TERMINAL).pty.startswith(b"/dev/pts/")
    with fails_with("permission_denied", "cannot change user"):
        client.using(user="user").start("true")


@pytest.mark.daemon(user="user")
def test_a_daemon_that_is_not_root_runs_commands_as_itself(client):
    assert client.run("id -un").stdout == b"user\n"
    assert client.run("tty", pty=TERMINAL).pty.startswith(b"/dev/pts/")


@pytest.mark.daemon("-verbose")
def test_starts_and_ends_are_logged_without_values_or_contents(client, daemon):
    command = 'echo "$SECRET"; echo no >&2; exit 3'
    process = client.run(command, envs={"SECRET": "hush"}, headers={"Connect-Timeout-Ms": 50000})
    wait_until(lambda: "process_end" in daemon.output)
    start, end = (json.loads(line) for line in daemon.output.splitlines() if "event_type" in line)
    assert (start["event_type"], start["logger"]) == ("process_start", "process")
    assert (start["pid"], start["request_timeout_ms"]) == (process.pid, 50000)
    assert start["command"] == f"/bin/bash -c {command}"
    assert end["process_result"] == "exit status 3"
    assert (end["stdout_bytes"], end["stderr_bytes"], end["pty_bytes"]) == (5, 3, 0)
    assert "hush" not in daemon.output
