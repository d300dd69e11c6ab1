"""The flags for a daemon that has no orchestrator."""

import json

import pytest

from api.ports.helpers import wait_for_forward
from api.upgrade.helpers import init_after_upgrade, upgrade
from support.client import Client
from support.connect import RpcError
from support.waiting import wait_until

WITHOUT_ACCOUNT = ["setpriv", "--reuid=4321", "--regid=8765", "--clear-groups"]


def output_of(client, command, **options):
    return client.run(command, **options).stdout.decode()


def warnings_at_start(start_daemon, *flags, **options):
    """The warning of a missing user comes last, and so shows that all have been written."""
    daemon = start_daemon("-user=ghost", *flags, **options)
    wait_until(lambda: "'ghost'" in daemon.output)
    return [line.removeprefix("envd: warn: ") for line in daemon.output.splitlines()[:-1]]


def test_a_stray_word_gets_a_warning_and_drops_no_flag(start_daemon, sandbox):
    daemon = start_daemon("splash", "-bind", "127.0.0.1")
    assert sandbox.sh("ss -Hltn").split()[3] == "127.0.0.1:49983"
    wait_until(lambda: daemon.output == "envd: warn: ignoring the argument 'splash'\n")


@pytest.mark.parametrize("content", ["s3cret", "s3cret\n", "\ufeffs3cret\r\n", "\n s3cret \n\n"])
def test_a_token_file_guards_the_first_request(start_daemon, sandbox, content):
    sandbox.write("/etc/token", content)
    client = start_daemon("-token-file", "/etc/token").client
    assert client.get("/envs").status == 401
    assert client.post("/init", json={"accessToken": "mine"}).status == 401
    assert client.post("/init", json={}).status == 401
    assert output_of(client.using(token="s3cret"), "id -u") == "0\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (" \n", "is empty"),
        ("one\ntwo\n", "one line"),
        ("s3cret".encode("utf-16"), "printable ASCII"),
        ("x" * 5000, "too large"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_token_file_stops_the_daemon(start_daemon, sandbox, content, cause):
    if content is not None:
        sandbox.write("/etc/token", content)
    daemon = start_daemon("-token-file", "/etc/token", wait=False)
    assert daemon.wait() == 1
    assert "'/etc/token'" in daemon.output
    assert cause.lower() in daemon.output.lower()


@pytest.mark.parametrize(
    ("token", "cause"),
    [
        ('"s3cret"', "its quotes"),
        ("'s3cret'", "its quotes"),
        ("ENVD_TOKEN=s3cret", "the name before its '='"),
        ('export ENVD_TOKEN="s3cret=="', "the name before its '='"),
        ("s3cret # mine", "its spaces"),
        ("s3cret==", None),
    ],
)
def test_a_token_file_is_taken_literally_and_says_so(start_daemon, sandbox, token, cause):
    sandbox.write("/etc/token", f"{token}\n", mode=0o600)
    warnings = warnings_at_start(start_daemon, "-token-file=/etc/token")
    warning = f"the token is the whole line in '/etc/token', including {cause}"
    assert warnings == ([warning] if cause else [])
    assert Client().using(token=token, user="root").get("/envs").status == 200


@pytest.mark.parametrize(
    ("flag", "variables", "warning"),
    [
        ("-env=PATH=/opt/bin:$PATH", {}, "the '$' in the value of PATH is not expanded"),
        ("-env=A=${HOME}/x", {}, "the '$' in the value of A is not expanded"),
        ("-env=PATH=/bin:~/bin", {}, "the '~' in the value of PATH is not expanded"),
        ("-env=A=1", {"PATH": "/usr/bin:$PATH"}, "the '$' in the value of PATH is not expanded"),
        ("-env=A=1", {"ENVD_OPTS": "-token-file /t"}, "ignoring the flags in ENVD_OPTS"),
        ("-env=A=1", {"DAEMON_ARGS": "-bind ::1"}, "ignoring the flags in DAEMON_ARGS"),
        ("-env=A=1", {"ENVD_TOKEN": "s3cret"}, "ENVD_TOKEN is for the client alone"),
        ("-env=A=^a$|$5|a~/b", {"ENVD_FLAGS": "-verbose", "JAVA_OPTS": "-Xmx1g"}, None),
    ],
)
def test_a_setting_that_does_not_do_what_it_seems_to(start_daemon, flag, variables, warning):
    warnings = warnings_at_start(start_daemon, flag, env=variables)
    assert [each.split(": ")[0] for each in warnings] == ([warning] if warning else [])


@pytest.mark.parametrize("is_deleted", [False, True])
def test_an_upgrade_keeps_the_flags_and_needs_no_token_file(start_daemon, sandbox, is_deleted):
    sandbox.write("/etc/token", "s3cret")
    daemon = start_daemon("-token-file=/etc/token", "splash", "-env", "A=1")
    client = daemon.client
    client.init(accessToken="s3cret")
    pid = client.start("sleep 1000").pid
    if is_deleted:
        sandbox.sh("rm /etc/token")

    upgrade(client)
    init_after_upgrade(client)

    assert [each["pid"] for each in client.call("List")["processes"]] == [pid]
    assert output_of(client, "echo $A") == "1\n"
    assert client.using(token=None).get("/envs").status == 401


def test_listeners_replace_the_default_one_and_are_not_forwarded(start_daemon, sandbox, peer):
    sandbox.write("/etc/token", "s3cret")
    addresses = ["tcp:127.0.0.1:5001", "tcp:[::1]:5002", "unix:/run/api.sock", "tcp::5003"]
    flags = [f"-listen={address}" for address in addresses]
    daemon = start_daemon("-token-file=/etc/token", *flags, port=5003)
    curl = "curl -s -o /dev/null -w '%{http_code}' --unix-socket /run/api.sock http://envd/envs"

    for _ in range(2):
        for client in Client(port=5001), Client("::1", 5002):
            assert client.get("/envs").status == 401
            assert output_of(client.using(token="s3cret"), "echo hi") == "hi\n"
        assert sandbox.sh(curl) == "401"
        assert sandbox.sh(f"{curl} -H 'X-Access-Token: s3cret'") == "200"
        daemon.restart()

    server = daemon.client.using(token="s3cret").start("python3 -m http.server -b 127.0.0.1 5004")
    wait_for_forward(5004)
    listening = {line.split()[3] for line in sandbox.sh("ss -Hltn").splitlines()}
    assert {each for each in listening if not each.endswith((":5004", ":4"))} == {
        "127.0.0.1:5001",
        "[::1]:5002",
        "*:5003",
    }
    server.close()


def test_the_daemons_environment_is_its_own_by_default(start_daemon):
    client = start_daemon(env={"SECRET": "1"}, wrapper=["env", "-C", "/opt"]).client
    assert output_of(client, 'echo "[$SECRET]" $PWD') == "[] /root\n"


def test_the_daemons_secrets_are_not_inherited(start_daemon):
    variables = {"ENVD_TOKEN": "s3cret", "ENVD_FLAGS": "-start 'db -p s3cret'", "ENVD_ADDR": "kept"}
    client = start_daemon("-inherit-env", env=variables).client
    assert output_of(client.using(user="user"), "env | grep ENVD") == "ENVD_ADDR=kept\n"


def test_inherited_settings_lie_beneath_all_others(start_daemon):
    variables = {"A": "daemon", "B": "daemon", "C": "daemon", "D": "daemon", "HOME": "/opt"}
    flags = ["-env", "B=flag=1", "-inherit-env", "-env", "C=flag", "-env", "D=flag"]
    client = start_daemon(*flags, env=variables, wrapper=["env", "-C", "/opt"]).client
    assert output_of(client, "echo $PWD $HOME") == "/opt /opt\n"
    assert output_of(client.using(user="user"), "echo $A $HOME") == "daemon /home/user\n"

    client.init(envVars={"C": "init", "D": "init"}, defaultWorkdir="/tmp")
    report = output_of(client, "echo $A $B $C $D $PWD", envs={"D": "request"})
    assert report == "daemon flag=1 init request /tmp\n"


def test_an_images_flags_come_before_the_command_line(start_daemon, sandbox):
    flags = (
        "\ufeff# What's in the image\r\n-user user -workdir /opt\r\n-env 'A=a  \"b\"' # one\r\n"
        '-env "B=\\"$x\\" \\n"\r\n-env C=c\\ d -env D=file -env HOME=/srv'
    )
    sandbox.write("/etc/envd/flags", flags)
    client = start_daemon("-env", "D=line").client
    report = output_of(client, 'printf "%s|" "$A" "$B" "$C" $D $PWD $HOME $(id -un)')
    assert report == 'a  "b"|"$x" \\n|c d|line|/opt|/srv|user|'
    assert output_of(client.using(user="root"), "echo $HOME") == "/root\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-usr x", "/etc/envd/flags: there is no flag -usr"),
        ("-env 'A=1\n", "'/etc/envd/flags' has a quote that is not closed: 'A=1"),
        ("-user x".encode("utf-16"), "'/etc/envd/flags' is not UTF-8 text"),
    ],
)
def test_a_bad_flag_file_stops_a_start_and_an_upgrade(
    client, start_daemon, sandbox, flags, message
):
    client.init()
    sandbox.write("/etc/envd/flags", flags)
    assert client.post("/upgrade", sandbox.read("/usr/bin/envd")).status == 500
    assert output_of(client, "envd -isnotfc -version").startswith("0.")

    second = start_daemon(wait=False)
    assert (second.wait(), second.output.splitlines()[0]) == (2, f"envd: {message}")


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ("1000", "1000 1000 2000 user /home/user"),
        ("1000:2000", "1000 2000 user /home/user"),
        ("1000:77", "1000 77 user /home/user"),
        ("4321", "4321 0 4321 /"),
        ("4321:8765", "4321 8765 4321 /"),
    ],
)
def test_a_user_may_be_a_number(client, sandbox, user, expected):
    caller = client.using(user=user)
    assert output_of(caller, "echo $(id -u) $(id -G) $USER $HOME") == expected + "\n"
    assert caller.upload("/tmp/f", b"").status == 200
    caller.call("MakeDir", {"path": "/tmp/d"})
    assert sandbox.sh("stat -c '%u %g' /tmp/f /tmp/d").split() == expected.split()[:2] * 2


def test_the_default_user_may_name_a_group_and_a_password_is_no_group(client):
    client.init(defaultUser="user:developers")
    assert output_of(client, "id -G") == "2000\n"
    assert output_of(client.using(user="user:developers"), "id -G") == "1000 2000\n"


@pytest.mark.parametrize("user", ["4294967295", "-1", "1:4294967295", "1:2:3", "1x", "0:nogroup1"])
def test_a_bad_number_is_no_user(client, user):
    assert client.using(user=user).download("/etc/passwd").status == 401


def test_a_daemon_whose_uid_has_no_account_serves_that_uid_alone(start_daemon, sandbox):
    sandbox.sh("install -d -o 4321 /home/x")
    client = start_daemon(wrapper=WITHOUT_ACCOUNT, env={"HOME": "/home/x"}).client
    for caller in client, client.using(user="4321"), client.using(user="4321:8765"):
        assert output_of(caller, "echo $(id -u) $(id -g) $USER $PWD") == "4321 8765 4321 /home/x\n"
        assert caller.upload("a/b", b"1").status == 200
    for other in "0", "root", "4321:0":
        with pytest.raises(RpcError, match="^permission_denied"):
            client.using(user=other).call("Stat", {"path": "/"})


WARNING = "envd: warn: requests that name no user will fail: there is no user 'gh?ost'\n"


def test_a_warning_reaches_stderr_and_a_clients_failure_does_not(daemon, client):
    with pytest.raises(RpcError):
        client.call("Stat", {"path": "/missing"})
    client.init(defaultUser="gh\nost")
    wait_until(lambda: daemon.output)
    assert daemon.output == WARNING


def test_the_log_level(start_daemon):
    quiet = start_daemon("-log-level=error", "-user=gh\nost", port=5001)
    wordy = start_daemon("-log-level=info", "-user=gh\nost", port=5002)
    whole = start_daemon("-log-level=debug", port=5003)
    whole.client.call("List")

    wait_until(lambda: "listening on tcp::5002" in wordy.output)
    assert wordy.output.startswith(WARNING)
    wait_until(lambda: "/List" in whole.output)
    assert "debug" in [json.loads(line)["level"] for line in whole.output.splitlines()]
    assert quiet.output == ""


@pytest.mark.parametrize(("flag", "home"), [("-env=A=1", "/home/user"), ("-env=HOME=/srv", "/srv")])
def test_the_daemons_home_is_not_inherited_by_another_user(start_daemon, flag, home):
    client = start_daemon("-inherit-env", "-user=user", flag, env={"USER": "root"}).client
    assert output_of(client, "echo $USER $HOME") == f"user {home}\n"
