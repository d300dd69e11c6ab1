"""A chosen PATH, sessions and deadlines, as an agent meets them."""

import pytest

from api.process.helpers import is_alive
from plain.shells import install_micromamba, install_path_profile
from support import throwaway_root
from support.waiting import wait_until

pytestmark = pytest.mark.sdks("latest-sync", "2.31.0-async")

SESSION = {"ENVD_SESSION": "work"}


@pytest.fixture
def hook(sandbox):
    return install_micromamba(sandbox)


def test_the_images_path_comes_with_each_command(sbx):
    sbx.files.write(".profile", "PATH=$HOME/env:$PATH\nPATH=/usr/local/bin:$PATH\n")
    result = sbx.commands.run("echo $PATH", envs={"PATH": throwaway_root.PATH})
    assert result.stdout == f"/usr/local/bin:/home/user/env:{throwaway_root.PATH}\n"


def test_a_session_enters_and_leaves_environments(sbx, hook):
    def run(script):
        result = sbx.commands.run(script, envs=SESSION | {"PATH": "/opt/bin:/usr/bin"})
        assert result.stderr == ""
        return result.stdout

    run("python3 -m venv --without-pip venv")
    run(hook)
    for enter, leave, path in [
        (". venv/bin/activate", "deactivate", "/home/user/venv/bin"),
        ("micromamba activate work", "micromamba deactivate", "/opt/mamba/envs/work/bin"),
    ]:
        before = run("echo $PATH $VIRTUAL_ENV $CONDA_PREFIX")
        run(enter)
        assert run("echo ${PATH%%:*}") == f"{path}\n"
        run(leave)
        assert run("echo $PATH $VIRTUAL_ENV $CONDA_PREFIX") == before


def test_what_a_deadline_ends_and_what_a_kill_ends_later(sbx, e2b, sandbox):
    def pass_deadline(script, **options):
        handle = sbx.commands.run(script, background=True, timeout=1, **options)
        with pytest.raises(e2b.TimeoutException):
            handle.wait()
        wait_until(lambda: sbx.commands.list() == [])
        return handle, int(sbx.files.read("pid"))

    job = "sh -c 'echo $$ >pid; exec sleep 600'"
    _, sleeper = pass_deadline(job, envs=SESSION)
    wait_until(lambda: not is_alive(sandbox, sleeper))

    pipeline, runner = pass_deadline(f"{job} | tail")
    assert is_alive(sandbox, runner)
    assert pipeline.kill()
    wait_until(lambda: not is_alive(sandbox, runner))


def test_a_terminal_keeps_its_path_when_it_leaves_a_direnv_project(sbx, e2b, sandbox, sdk):
    install_path_profile(sandbox)
    sbx.files.write("project/.envrc", "PATH_add bin")
    sbx.commands.run("direnv allow project")
    sbx.files.write(".profile", 'eval "$(direnv hook bash)"; cd project')
    options = {"on_data": lambda _: None} if sdk.is_async else {}
    terminal = sbx.pty.create(e2b.PtySize(24, 80), envs={"PATH": "/opt/bin:/usr/bin"}, **options)
    sbx.pty.send_stdin(
        terminal.pid, b"echo $PATH >~/seen; cd\r(echo $PATH; env | grep ENVD) >>seen\r"
    )
    sbx.pty.send_stdin(terminal.pid, b"exit 0\r")
    terminal.wait()
    assert sbx.files.read("seen") == "/home/user/project/bin:/opt/bin:/usr/bin\n/opt/bin:/usr/bin\n"


def test_a_profile_that_exports_and_traces_everything(sbx):
    sbx.files.write(".profile", "set -ax")
    envs = {"PATH": "/opt/bin:/usr/bin"}
    assert sbx.commands.run("true", envs=envs).stderr == "+ true\n"
    for number in range(8):
        result = sbx.commands.run(f"N={number}; env", envs=SESSION | envs)
        assert "envd" not in result.stdout
    assert sbx.commands.run("echo $N", envs=SESSION).stdout == "7\n"
    assert sbx.commands.run(f"# {'x' * 200_000}\nls /dev/null").stdout == "/dev/null\n"
