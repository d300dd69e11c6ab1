"""A command or a terminal looks the same as a bash that is started directly."""

import pytest

from plain.shells import Shells, install_micromamba, install_path_profile
from support import throwaway_root

pytestmark = pytest.mark.release_only

# The user, the chosen PATH, and whether the image has the profile file.
SETUPS = {
    "no PATH": ("user", None, False),
    "Docker's PATH": ("user", throwaway_root.PATH, False),
    "Docker's PATH as root": ("root", throwaway_root.PATH, False),
    "a PATH as root": ("root", "/opt/my $tools/bin:/usr/bin:/bin", False),
    "a PATH, baked": ("user", "/opt/my $tools/bin:/usr/bin:/bin", True),
}
FOR_TERMINALS = ["no PATH", "a PATH, baked"]

STATE = [
    "env | sort",
    "echo $- $0 $#; umask; id; pwd; shopt -p; trap; alias; declare -F; compgen -v",
    "ls /proc/self/fd",
    "ulimit -aS; ulimit -aH",
    "grep -E '^Sig(Blk|Ign)|^NoNewPrivs|^Seccomp:' /proc/self/status",
    "ps -o comm= --pid $$ --ppid $$",
]


def virtual_environment(shells):
    shells.sandbox.sh("python3 -m venv --without-pip /opt/venv")
    return ". /opt/venv/bin/activate"


def direnv(shells):
    shells.sandbox.write("/opt/project/.envrc", "PATH_add bin; export PROJECT=yes")
    shells.sandbox.sh("direnv allow /opt/project", user=shells.user)
    return 'eval "$(direnv hook bash)"'


PROFILES = {
    "none": lambda _: "",
    "prepends": lambda _: "PATH=$HOME/env:$PATH; PATH=/usr/local/bin:$PATH:/opt/last",
    "replaces": lambda _: "PATH=/bin:/mine",
    "options": lambda _: "set -au; PROMPT_COMMAND='echo \"<$?>\"'",
    "a virtual environment": virtual_environment,
    "micromamba": lambda shells: f"{install_micromamba(shells.sandbox)}; micromamba activate work",
    "direnv": direnv,
}


@pytest.fixture(params=SETUPS)
def shells(request, client, sandbox):
    user, path, is_baked = SETUPS[request.param]
    if is_baked:
        install_path_profile(sandbox)
    return Shells(client, sandbox, user, {"PATH": path} if path else {})


def test_a_command_begins_in_the_same_state(shells):
    for name, profile in PROFILES.items():
        shells.set_profile(profile(shells))
        ours, direct = shells.run("; ".join([*STATE, "ls /proc/$$/fd", "true"]))
        assert ours == direct, name
        assert (ours[0], ours[2]) == (0, ""), name


# If bash has become the command, these print the same pid twice.
SAME = "sh -c '[ $$ = $0 ] && echo became || echo stayed' $$"
SCRIPTS = [
    *(SAME, f"cd /tmp && {SAME}", f"cd /tmp; {SAME}", f"false || {SAME}", f"{SAME}; true"),
    *(f"true\ncd /tmp && {SAME}", f"# a && b\n{SAME}", f"echo >&2 && {SAME}", f"{SAME} | cat"),
    *("true && true & wait; echo $PATH", "true &>/dev/null; echo $PATH", "! true", "f() { :; }"),
    *("", " \n", "# a && b", "exit 3", "nosuch", "\n\nnosuch", "/etc/passwd", "kill -9 $$"),
    *("echo $LINENO", "set -e; false; echo on", "cat <<END\n$PATH\nEND", "echo \\"),
]


def test_a_script_runs_and_ends_alike(shells):
    for script in SCRIPTS:
        ours, direct = shells.run(script)
        assert ours == direct, script
    for script in "if", "echo )", "&& true":
        ours, direct = shells.run(script)
        assert (ours[0], ours[2].splitlines()[0]) == (2, direct[2].splitlines()[0])


@pytest.mark.parametrize("shells", [*FOR_TERMINALS, "Docker's PATH as root"], indirect=True)
def test_ps_shows_the_same_command_line(shells):
    ours, direct = shells.run("ps -o args= -p $$; true")
    assert ours == direct


def test_a_profile_that_traces_shows_nothing_of_the_daemons(shells):
    shells.set_profile("set -x")
    ours, direct = shells.run("true")
    assert ours == direct == (0, "", "+ true\n")


def test_what_a_profile_starts_gets_no_hook(shells):
    shells.sandbox.write("/tmp/data.txt", "first\necho the data ran\n")
    loop = "while read -u 7 l; do bash -c true; done 7</tmp/data.txt; ls /proc/self/fd"
    shells.sandbox.write("/tmp/job", f"{loop}; env | grep -e BASH_ENV -e PROMPT; echo done")
    tmux = "tmux -L $$ new -d 'bash /tmp/job >~/seen; tmux wait -S job' \\; wait job"
    shells.set_profile(f"ls /proc/self/fd; {tmux}")
    ours, direct = shells.run("cat seen")
    assert ours == direct == (0, "0\n1\n2\n3\n" * 2 + "done\n", "")


@pytest.mark.parametrize("shells", FOR_TERMINALS, indirect=True)
def test_a_terminal_begins_in_the_same_state(shells):
    lines = [*STATE, "declare -p PROMPT_COMMAND", "stty size", "ps -o args= -p $$"]
    for name, profile in PROFILES.items():
        shells.set_profile(profile(shells))
        ours, direct = shells.type([*(f"{{ {line}; }} &>>seen" for line in lines), "exit 4"])
        assert ours == direct, name
        assert ours[0] == 4


@pytest.mark.parametrize("shells", FOR_TERMINALS, indirect=True)
def test_a_terminal_enters_and_leaves_a_direnv_project(shells):
    shells.set_profile(f"{direnv(shells)}; cd /opt/project")
    report = 'echo "$PROJECT $PATH" >>~/seen'
    ours, direct = shells.type([report, "cd", report, "exit"])
    assert ours == direct
    inside, outside = ours[1].splitlines()
    assert inside == f"yes /opt/project/bin:{outside.strip()}"


@pytest.mark.parametrize("shells", ["a PATH as root"], indirect=True)
def test_without_the_profile_file_a_terminal_is_left_to_the_systems_profile(shells):
    ours, _ = shells.type(["env >seen; exit"])
    assert f"PATH={throwaway_root.PATH}\n" in ours[1]
    assert "ENVD" not in ours[1]
    assert "PROMPT_COMMAND" not in ours[1]
