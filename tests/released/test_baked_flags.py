"""/etc/envd/flags as 96683da's rootfs/bake wrote it."""

from support.waiting import wait_until

FLAGS = """-env 'GREETING=it'"'"'s $HOME # and "more"'
-env PATH=/opt/venv/bin:/usr/bin:/bin
-workdir /tmp
-user user
-start 'echo first >started
echo second >>started; exec sleep 99'
"""


def test_every_setting_is_taken(start_daemon, sandbox):
    sandbox.write("/etc/envd/flags", FLAGS)
    process = start_daemon().client.run('echo "$GREETING"; echo $PATH $PWD; id -un')
    assert process.stdout.decode().splitlines() == [
        'it\'s $HOME # and "more"',
        "/opt/venv/bin:/usr/bin:/bin /tmp",
        "user",
    ]
    wait_until(lambda: sandbox.sh("cat /tmp/started || :") == "first\nsecond\n", "the service")
