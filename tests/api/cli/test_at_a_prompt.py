"""The client as it is typed: by `user`, at an interactive bash under tmux."""

import re
import shlex
import socket

import pytest

from support.waiting import wait_until


class Prompt:
    def __init__(self, sandbox):
        self._sandbox = sandbox
        self._tmux("new-session", "-d", "-x200", "-y50", "-c/home/user", "PS1='[$?] ' bash --norc")
        self.wait_for(r"^\[0]")

    def _tmux(self, *arguments):
        return self._sandbox.sh(["tmux", *arguments], user="user", env={"ENVD_TOKEN": "key"})

    def press(self, key):
        self._tmux("send-keys", key)

    def type(self, line):
        self._tmux("send-keys", "-l", line + "\n")

    @property
    def screen(self):
        return self._tmux("capture-pane", "-p").rstrip()

    def wait_for(self, pattern):
        try:
            return wait_until(lambda: re.search(pattern, self.screen, re.MULTILINE), pattern)
        except AssertionError as failure:
            raise AssertionError(f"{failure}\n{self.screen}") from None


@pytest.fixture
def prompt(client, sandbox):
    client.init(accessToken="key", defaultUser="user")
    return Prompt(sandbox)


def commands(client):
    return [each["config"]["cmd"] for each in client.call("List").get("processes", [])]


@pytest.mark.daemon("-start=echo serving; exec sleep 99")
def test_a_tag_works_where_a_pid_does(prompt):
    prompt.type("envd ps; envd logs -f service-1 & wait")
    prompt.wait_for(r"running +service-1 +/bin/bash(.|\n)*^serving$")
    prompt.press("C-c")
    prompt.type("envd kill service-1 && wait && envd ps")
    prompt.wait_for(r"\(by a client\) +service-1")


def test_n_leaves_stdin_alone(prompt):
    prompt.type("seq 3 | while read n; do envd exec -n -- echo $n; done")
    prompt.wait_for(r"^1\n2\n3\n\[0]")


@pytest.mark.parametrize("flag", ["--", "-t"])
def test_a_job_in_the_background_runs_on_and_reads_once_it_is_back(prompt, sandbox, flag):
    script = "until [ -e go ]; do sleep 0.01; done; echo ran on; read line; echo got $line"
    prompt.type(f"envd exec {flag} sh -c {shlex.quote(script)} &")
    # What is typed while the shell is busy waits in the terminal, where the job could see it.
    prompt.type("sleep 0.3")
    prompt.type("touch go")
    prompt.wait_for("ran on$")
    prompt.type("jobs; fg")
    prompt.wait_for(r"Running.*\n^envd exec")
    prompt.type("words")
    prompt.wait_for(r"^got words\n\[0]")


@pytest.mark.parametrize(
    ("name", "status", "job"), [("TERM", 143, "sleep 99"), ("HUP", 129, "sleep 99 &")]
)
def test_a_signal_ends_the_client_and_its_shell(prompt, client, sandbox, name, status, job):
    prompt.type("before=$(stty -g); envd exec -t -e PS1='inner ' -- bash --norc")
    prompt.wait_for("^inner$")
    prompt.type(job)
    wait_until(lambda: sandbox.sh("pgrep -fx 'sleep 99' || true"))
    sandbox.sh(f"pkill -{name} -f '^envd.* exec'")
    prompt.wait_for(rf"\[{status}]$")
    wait_until(lambda: not commands(client), "the shell to end")
    wait_until(lambda: not sandbox.sh("pgrep -fx 'sleep 99' || true"), "its job to end")
    prompt.type("[ $before = $(stty -g) ] && echo restored")
    prompt.wait_for("^restored$")


@pytest.mark.parametrize(
    "command",
    [
        "bash -c 'sleep 500 & echo up'",
        "bash -c 'sleep 500 & echo up; wait'",
        "sh -c 'echo up; exec sleep 500'",
        "-t sh -c 'echo up; exec sleep 500'",
    ],
)
def test_ctrl_c_ends_the_client_and_a_loop_around_it(prompt, command):
    prompt.type(f"while :; do envd exec {command}; done")
    prompt.wait_for("^up$")
    prompt.press("C-c")
    prompt.wait_for(r"\[130]\Z")


def test_cp_takes_a_dash(prompt, sandbox):
    prompt.type("envd cp - :f && envd cp :f - | rev && ls")
    wait_until(lambda: sandbox.sh("pgrep -f '^envd.* cp' || true"))
    prompt.type("abc")
    prompt.press("C-d")
    prompt.wait_for(r"^cba\nf\n\[0]")


def test_cp_goes_on_past_a_directory_that_it_cannot_read(prompt):
    prompt.type("mkdir -p s/closed s/open; chmod 0 s/closed; envd cp s :d; echo $? d/*")
    prompt.wait_for(r"cannot read 's/closed': permission denied\n(.*\n)?1 d/open$")


def test_ports_waits_without_the_token(prompt):
    prompt.type("ENVD_TOKEN= envd ports --wait 3000")
    with socket.create_server(("127.0.0.1", 2999)):
        prompt.type("typed ahead")
        prompt.wait_for("typed ahead")
        with socket.create_server(("127.0.0.1", 3000)):
            prompt.wait_for(r"PROCESS\n3000 +127.0.0.1 +- +- +-\n\[0]")


def test_pidof_finds_the_daemon_alone(prompt, daemon, sandbox):
    """Those of busybox and procps, unlike sysvinit's, also go by the executable's name."""
    sandbox.sh("ln -sf busybox /bin/pidof")
    prompt.type("envd exec sh -c 'echo up; exec sleep 99'")
    prompt.wait_for("^up$")
    by_executable = "find /proc/[0-9]*/exe -lname '*/envd' | cut -d/ -f3"
    found = sandbox.sh(f"(exec -a pidof killall5 envd); pgrep -x envd; {by_executable}")
    assert found.split() == [str(daemon.inner_pid)] * 3


def test_sysvinits_pidof_is_satisfied_without_a_copy_of_the_program(prompt, daemon, sandbox):
    prompt.type("envd exec sh -c 'echo up; exec sleep 99'")
    prompt.wait_for("^up$")
    found = sandbox.sh("pidof envd; pgrep -x envd; readlink /proc/$(pgrep -x envd-client)/exe")
    assert found.split() == [str(daemon.inner_pid)] * 2 + ["/usr/bin/envd"]
