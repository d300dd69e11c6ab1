"""What the daemon adds to a shell: a stand-in for bash, the chosen PATH and long scripts.

tests/plain compares these with a shell that is started directly.
"""

import pytest

from api.process.helpers import MIB, TERMINAL, fails_with, is_alive, login, send, wait_for_end
from api.upgrade.helpers import init_after_upgrade, upgrade
from plain.shells import install_path_profile
from support.waiting import wait_until

CHOSEN = "/opt/it's here/bin:/usr/bin:/bin"
LONG = f"# {'x' * 200_000}\n"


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
    assert (path, rest, process.stderr) == (CHOSEN, ["0", "1", "2"], b"")


@pytest.mark.usefixtures("either_shell")
@pytest.mark.parametrize("reset", ["export PATH=/usr/bin", "[ -d / ] && PATH='/bin:/usr/bin';"])
def test_a_chosen_path_survives_any_fixed_reset(client, sandbox, reset):
    install_path_profile(sandbox)
    others = '# PATH=/a\nMANPATH=/a\nPATH="/a":$PATH'
    sandbox.write("/etc/profile", f"{others}\n{reset}\nPATH=/a:/a/usr/bin:$PATH:/z\n")
    for head in "", LONG:
        process = client.run(login(head + 'echo "$PATH"'), envs={"PATH": CHOSEN})
        assert process.stdout.decode() == f"/a:/a/usr/bin:{CHOSEN}:/z\n"


def test_a_profile_that_resets_nothing_gets_no_help(client, sandbox):
    sandbox.write("/etc/profile", "env | grep ENVD; cat /proc/$$/cmdline")
    process = client.run(login("true"), envs={"PATH": CHOSEN})
    assert process.stdout == b"/bin/bash\0-l\0-c\0true\0"


def test_a_chosen_path_is_not_in_the_command_line(client):
    process = client.run(login("pgrep -f '[n]ode'; echo $?"), envs={"PATH": "/opt/node:/bin"})
    assert process.stdout == b"1\n"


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


@pytest.mark.usefixtures("either_shell")
@pytest.mark.parametrize(
    ("head", "envs"), [(LONG, {}), ("", {"ENVD_SESSION": "a"})], ids=["long", "session"]
)
def test_the_profiles_options_hold_for_the_script_alone(client, sandbox, head, envs):
    sandbox.write("/root/.profile", "set -aeufx")
    script = "{ set +x; } 2>/dev/null; cd /etc; env | grep envd_ || true; echo $-; ls /dev/null"
    for _ in range(2):
        process = client.run(login(head + script), envs=envs | {"PATH": CHOSEN})
        options, *rest = process.stdout.decode().splitlines()
        assert (set("aeuf") - set(options), rest, process.exit_code) == (set(), ["/dev/null"], 0)
        traced = [line for line in process.stderr.splitlines() if line.startswith(b"+")]
        assert len(traced) == 2, traced


# As Node does, it forgets the signals that a shell makes its background jobs ignore.
JOB = "env --default-signal sh -c 'echo $$ >&2; exec sleep 99'"
SURVIVES_A_DEADLINE = {
    JOB: False,
    f"cd /tmp && {JOB}": False,
    f"true; {JOB} # it's the last; ls\n": False,
    f"{JOB}; echo": True,
    f"{JOB} && ls": True,
    f"for _ in 1; do {JOB}; done": True,
    f"{JOB} & wait": True,
    f"{JOB} | cat": True,
    f"exec timeout 99 {JOB}": True,
}


@pytest.mark.parametrize("stdin", [False, True])
def test_a_deadline_kills_the_same_whatever_is_added_to_the_shell(client, sandbox, stdin):
    ways = [("", {}), ("", {"PATH": CHOSEN}), ("", {"ENVD_SESSION": "a"}), (LONG, {})]
    options = {"headers": {"Connect-Timeout-Ms": 1500}, "stdin": stdin}
    started = []
    client.init()
    for head, envs in ways:
        for script, survives in SURVIVES_A_DEADLINE.items():
            process = client.start(login(head + script), envs=envs, **options)
            started.append((process, int(process.read_until(b"\n", "stderr").stderr), survives))
    upgrade(client)
    init_after_upgrade(client)

    for process, job, survives in started:
        wait_for_end(client, process)
        wait_until(lambda job=job, survives=survives: is_alive(sandbox, job) == survives)
