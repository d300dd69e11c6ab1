"""What the commands that have the same ENVD_SESSION carry from one to the next."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from api.process.helpers import kill, login, send, session
from api.upgrade.helpers import init_after_upgrade, upgrade

CHOSEN = "/opt/it's here/bin:/usr/bin:/bin"


@pytest.mark.usefixtures("either_shell")
def test_a_session_carries_the_directory_and_exported_variables(client):
    client.init(defaultUser="user")
    run = session(client)
    run("mkdir \"/tmp/a'\n b\"; cd /etc; cd /tmp/a*; export A='x\n\"$y\\' PATH=/v:$PATH")
    assert run('printf "%s|" "$PWD" "$A" ${PATH%%:*}') == "/tmp/a'\n b|x\n\"$y\\|/v|"
    assert run("cd -; unset A LOGNAME") == "/etc"
    assert run("echo ${A-gone} ${LOGNAME-gone}; ls /proc/$$/fd; :") == "gone gone\n0\n1\n2"
    for stranger in session(client, "../other"), session(client.using(user="root")):
        assert stranger('[ "$PWD" = "$HOME" ] && echo ${PATH%%:*}') != "/v"


@pytest.mark.usefixtures("either_shell")
def test_no_ending_wedges_a_session(client):
    run = session(client)
    endings = {
        "exit 3": 3,
        "set -aeuC; false": 1,
        "trap 'exit 5' EXIT": 5,
        "PATH=/nowhere IFS=1; umask 777; (exit 6)": 6,
    }
    for index, (ending, code) in enumerate(endings.items()):
        run(f"export N={index}; {ending}", code=code)
        assert run("echo $N") == str(index)
    run("export N=lost; kill -9 $$", code=-1)
    assert run("echo $N") == "3"


def test_a_request_and_init_still_count_in_a_session(client, sandbox):
    sandbox.write("/root/.profile", "IFS=,")
    client.init(envVars={"KEY": "old", "MINE": "default"})
    run = session(client)
    run("cd /etc; export A=session MINE=mine PATH=/venv:$PATH", envs={"PATH": CHOSEN})
    client.init(envVars={"KEY": "new", "MINE": "default"})
    script = "echo $PWD $A $KEY $MINE ${PATH%%:*}"
    envs = {"A": "request", "PATH": CHOSEN}
    assert run(script, envs=envs, cwd="/tmp") == run(script) == "/tmp request new mine /venv"
    assert run("echo ${PATH%%:*}", envs={"PATH": "/other:/bin"}) == "/other"


@pytest.mark.usefixtures("either_shell")
def test_a_command_saves_only_what_it_changed(client):
    run, envs = session(client), {"ENVD_SESSION": "work"}
    run("export B=old C=old")
    server = client.start(login("echo ready; sleep 99"), envs=envs).read_until(b"ready")
    slow = client.start(login("cd /etc; echo ready; read x; export A=slow"), envs=envs)
    slow.read_until(b"ready")
    run("export A=quick B=quick; unset C")
    send(client, slow, b"\n")
    slow.wait()
    kill(client, server, "SIGTERM")
    assert server.wait().end["status"] == "signal: terminated"
    assert run("echo $A $B ${C-gone} $PWD") == "slow quick gone /etc"


def test_commands_that_end_at_once_lose_nothing(client):
    run = session(client)
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(run, [f"export V{n}={n}" for n in range(20)]))
    assert run("env | grep -c '^V[0-9]'") == "20"


def test_under_bash_functions_and_what_they_need_are_carried(client):
    run = session(client)
    run(
        """plain=1; list=(a "b c"); declare -A map=([k]=v); declare -i n=5
        shopt -s extglob
        my-tool() { case $1 in +(x)) echo "$plain ${list[1]} ${map[k]} $((n + 1))"; esac; }
        shared() { echo shared; }; export -f shared; gone() { :; }"""
    )
    assert run("my-tool xx; bash -c shared; printenv plain; unset -f gone") == "1 b c v 6\nshared"
    assert run("type -t gone || echo none") == "none"


def test_a_function_that_has_a_commands_name_does_not_disturb_the_saving(client):
    run = session(client)
    run('for name in echo printf cd mv ls; do eval "$name() { command echo wrapped; }"; done')
    run("builtin cd /etc; A=1")
    assert run("echo; command echo $PWD $A") == "wrapped\n/etc 1"


@pytest.mark.parametrize("shells", [("bash", "sh"), ("sh", "bash"), ("sh", "sh")])
def test_any_value_is_carried_as_text(client, sandbox, shells):
    writer, reader = shells
    attack = "\036envd x;touch${IFS}/tmp/ran \036envd $(touch /tmp/ran) \nexport B;touch=1\n"
    for value in ["", "'", "é\n\n", "\001\t\\", "a\036b", "a\036c", attack]:
        envs = {"ENVD_SESSION": "work"}
        assert client.run([writer, "-c", 'export A="$1"', "sh", value], envs=envs).stderr == b""
        process = client.run([reader, "-c", "printenv A"], envs=envs)
        assert (process.stdout.decode(), process.stderr) == (f"{value}\n", b"")
    assert not sandbox.path("/tmp/ran").exists()


@pytest.mark.release_only
def test_many_new_sessions_at_once_are_silent(client, sandbox):
    sandbox.sh("mkdir /run/e2b/sessions-0; touch /run/e2b/sessions-0/old{1..128}")
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda name: session(client, str(name))("cd /etc"), range(64)))
    assert len(list(sandbox.path("/run/e2b/sessions-0").iterdir())) < 128 + 16


def test_a_user_cannot_fill_the_daemons_directory_through_a_session(client, sandbox):
    client.init(defaultUser="user")
    session(client)("cd /etc")
    assert sandbox.sh("find /run/e2b -writable ! -type s", user="user") == ""
    assert sandbox.sh("ls /dev/shm") == "envd-sessions-1000\n"


def test_another_user_cannot_take_the_place_of_a_users_sessions(client, sandbox):
    sandbox.sh("install -d -m 777 -o nobody /dev/shm/envd-sessions-1000")
    client.init(defaultUser="user")
    session(client)("cd /etc")
    assert session(client)("pwd; ls /dev/shm/envd-sessions-1000") == "/etc"


def test_a_session_adds_nothing_to_a_shells_ending(client, sandbox):
    sandbox.write("/root/.bash_logout", "echo logout")
    assert session(client)("set -E; trap 'echo error' ERR; cd /etc") == ""


def test_a_session_says_when_its_directory_has_gone(client):
    run = session(client)
    run("mkdir /tmp/gone; cd /tmp/gone; rmdir /tmp/gone")
    warning = b"envd: cannot enter the session's directory '/tmp/gone'; running in '/root'\n"
    assert run("pwd", stderr=warning) == run("pwd") == "/root"


@pytest.mark.release_only
def test_sessions_are_bounded(client, sandbox):
    run = session(client)
    run("export A=small")
    warning = (
        b"envd: the session has not saved A: "
        b"a value is over 131072 bytes, or '/run/e2b/sessions-0' cannot be written\n"
    )
    run("export A=$(printf %0200000d 0)", stderr=warning)
    session(client, "idle")("export A=idle")
    sandbox.sh("cd /run/e2b/sessions-0; touch -d '1 hour ago' *; touch -d '1 min ago' a{1..126}")
    assert run("echo $A") == "small"
    session(client, "new")("export A=new")
    assert len(list(sandbox.path("/run/e2b/sessions-0").iterdir())) == 128
    assert (run("echo $A"), session(client, "idle")("echo $A")) == ("small", "")


@pytest.mark.daemon(user="user")
def test_a_daemon_that_is_not_root_has_sessions(client):
    session(client)("cd /etc")
    assert session(client)("pwd") == "/etc"


def test_a_session_and_a_long_script_cross_an_upgrade(client):
    client.init()
    script = f"# {'x' * 200_000}\necho ready; read; cd /etc"
    process = client.start(login(script), envs={"ENVD_SESSION": "work"}).read_until(b"ready")
    upgrade(client)
    init_after_upgrade(client)
    send(client, process, b"\n")
    assert client.attach(pid=process.pid).wait().exit_code == 0
    assert session(client)("pwd") == "/etc"
