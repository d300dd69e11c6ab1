"""What the daemon adds to a shell: a stand-in for bash, the chosen PATH, long scripts, sessions."""

import pytest

from api.process.helpers import MIB, TERMINAL, fails_with, kill, send
from api.upgrade.helpers import init_after_upgrade, upgrade

CHOSEN = "/opt/it's here/bin:/usr/bin:/bin"


def login(script, *arguments):
    """A command as the SDKs send it."""
    return ["/bin/bash", "-l", "-c", script, *arguments]


@pytest.fixture(params=["bash", "no bash"])
def either_shell(request, daemon, sandbox):
    if request.param == "no bash":
        sandbox.sh("rm /usr/bin/bash")


def test_without_bash_the_sdks_shell_is_sh(client, sandbox):
    sandbox.sh("rm /usr/bin/bash")
    assert client.run(login("echo $0; exit 3")).stdout == b"/bin/sh\n"
    terminal = client.start(["/bin/bash", "-i", "-l"], pty=TERMINAL)
    send(client, terminal, b"exit 4\n", "pty")
    assert terminal.wait().exit_code == 4


@pytest.mark.usefixtures("either_shell")
@pytest.mark.parametrize("source", ["init", "request"])
def test_a_chosen_path_survives_the_profile(client, source):
    client.init(defaultUser="user", envVars={"PATH": CHOSEN} if source == "init" else {})
    envs = {"PATH": CHOSEN} if source == "request" else {}
    process = client.run(login('echo "$PATH"; ls /proc/$$/fd; env | grep ENV; :'), envs=envs)
    path, *rest = process.stdout.decode().splitlines()
    assert path == f"{CHOSEN}:/usr/local/bin:/usr/local/games:/usr/games"
    assert (rest, process.stderr) == (["0", "1", "2"], b"")


def test_what_a_profile_puts_in_front_stays_there(client, sandbox):
    sandbox.write("/root/.bash_profile", "PATH=/root/.nvm/bin:$PATH")
    process = client.run(login("echo $PATH"), envs={"PATH": "/venv/bin:/bin"})
    assert process.stdout.startswith(b"/root/.nvm/bin:/venv/bin:/bin:/usr/local/sbin:")


def test_it_stays_there_even_if_the_chosen_path_has_it_too(client, sandbox):
    sandbox.write("/root/.bash_profile", "PATH=/cargo/bin:/nvm/bin:$PATH")
    process = client.run(login("echo $PATH"), envs={"PATH": "/usr/bin:/cargo/bin"})
    assert process.stdout.startswith(b"/cargo/bin:/nvm/bin:/usr/bin:")


def test_a_profiles_prompt_hook_still_sees_the_status(client, sandbox):
    hook = 'PROMPT_COMMAND="${PROMPT_COMMAND:+$PROMPT_COMMAND;}"\'echo "<$?>"\''
    sandbox.write("/root/.bash_profile", hook)
    terminal = client.start(["/bin/bash", "-i", "-l"], pty=TERMINAL, envs={"PATH": CHOSEN})
    send(client, terminal, b"(exit 7)\nexit\n", "pty")
    assert b"<7>" in terminal.wait().pty


def test_a_chosen_path_changes_nothing_else(client, sandbox):
    scripts = ["cd /tmp && cut -d' ' -f4 /proc/self/stat", "echo $0 $# $?; nosuch", "if", ""]
    for script in scripts:
        plain, chosen = (client.run(login(script), envs=envs) for envs in ({}, {"PATH": CHOSEN}))
        assert (plain.stdout, plain.stderr, plain.end) == (chosen.stdout, chosen.stderr, chosen.end)
    sandbox.write("/tmp/mine", "echo mine")
    process = client.run(login("echo ${PATH%%:*}"), envs={"PATH": "/x", "BASH_ENV": "/tmp/mine"})
    assert process.stdout == b"mine\n/x\n"


def test_a_chosen_path_reaches_a_terminal(client):
    terminal = client.start(["/bin/bash", "-i", "-l"], pty=TERMINAL, envs={"PATH": CHOSEN})
    send(client, terminal, b'echo "<${PATH%%:*}$PROMPT_COMMAND$ENVD_PRELUDE>"; exit\n', "pty")
    assert b"</opt/it's here/bin>" in terminal.wait().pty


@pytest.mark.usefixtures("either_shell")
@pytest.mark.parametrize("size", [128 * 1024 - 1, 128 * 1024, 6 * MIB])
def test_a_long_script_runs_as_a_short_one_does(client, sandbox, size):
    head = "cat >/tmp/long <<'END'\n"
    tail = '\nEND\nread line; echo "$0 $# $2 $line"; ls /proc/$$/fd; exit 9'
    line = 'it\'s "$HOME" `id` \\ ' + "x" * 200 + "\n"
    content = (line * (size // len(line) + 1))[: size - len(head) - len(tail)]
    process = client.using(user="user").start(login(head + content + tail, "name", "a", "b c"))
    send(client, process, b"input\n")
    assert (process.wait().stdout, process.exit_code) == (b"name 2 b c input\n0\n1\n2\n", 9)
    assert sandbox.read("/tmp/long").decode() == content + "\n"


def test_a_long_script_reports_its_own_line_numbers(client):
    short, long = (client.run(f"# {'x' * size}\nnosuch") for size in (1, 200_000))
    assert (long.stderr, long.end) == (short.stderr, short.end)
    with fails_with("invalid_argument", "too long"):
        client.run("#" * 7 * MIB)


def session(client, name="work"):
    """A function that runs a script in the session, and returns its output."""

    def run(script, envs=None, code=0, stderr=b"", **options):
        process = client.run(login(script), envs={"ENVD_SESSION": name, **(envs or {})}, **options)
        assert (process.exit_code, process.stderr) == (code, stderr)
        return process.stdout.decode().rstrip("\n")

    return run


@pytest.mark.usefixtures("either_shell")
def test_a_session_carries_the_directory_and_exported_variables(client):
    client.init(defaultUser="user")
    run = session(client)
    run("mkdir \"/tmp/a'\n b\"; cd /etc; cd /tmp/a*; export A='x\n\"$y\\' PATH=/v:$PATH; B=2")
    assert run('printf "%s|" "$PWD" "$A" "$B" ${PATH%%:*}') == "/tmp/a'\n b|x\n\"$y\\||/v|"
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


def test_a_request_and_init_still_count_in_a_session(client):
    client.init(envVars={"KEY": "old", "MINE": "default"})
    run = session(client)
    run("cd /etc; export A=session MINE=mine PATH=/venv:$PATH", envs={"PATH": CHOSEN})
    client.init(envVars={"KEY": "new", "MINE": "default"})
    script = "echo $PWD $A $KEY $MINE ${PATH%%:*}"
    envs = {"A": "request", "PATH": CHOSEN}
    assert run(script, envs=envs, cwd="/tmp") == run(script) == "/tmp request new mine /venv"
    assert run("echo ${PATH%%:*}", envs={"PATH": "/other:/bin"}) == "/other"


def test_of_parallel_commands_the_last_that_changed_something_wins(client):
    run, envs = session(client), {"ENVD_SESSION": "work"}
    server = client.start(login("echo ready; sleep 99"), envs=envs).read_until(b"ready")
    slow = client.start(login("echo ready; read; export A=slow"), envs=envs).read_until(b"ready")
    run("export A=quick B=quick")
    send(client, slow, b"\n")
    slow.wait()
    kill(client, server, "SIGTERM")
    assert server.wait().end["status"] == "signal: terminated"
    assert run("echo $A $B") == "slow"


def test_a_session_says_when_its_directory_has_gone(client):
    run = session(client)
    run("mkdir /tmp/gone; cd /tmp/gone; rmdir /tmp/gone")
    warning = b"envd: cannot enter the session's directory '/tmp/gone'; running in '/root'\n"
    assert run("pwd", stderr=warning) == run("pwd") == "/root"


@pytest.mark.release_only
def test_sessions_are_bounded(client, sandbox):
    run = session(client)
    run("export A=small")
    warning = b"envd: the session was not saved: its variables are over 131072 bytes\n"
    run("export A=$(printf %0200000d 0)", stderr=warning)
    session(client, "idle")("export A=idle")
    sandbox.sh("cd /run/e2b/sessions-0; touch -d '1 hour ago' *; touch -d '1 min ago' a{1..126}")
    assert run("echo $A") == "small"
    session(client, "new")("true")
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
