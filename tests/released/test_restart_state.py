"""The restart state as 96683da stored it."""

from api.host.test_restart import STATE, WHO, assert_admits_only, init_status

# What it left after an /init with the token "secret", a SIGTERM, a restart and another SIGTERM.
STORED = (
    '{"version":1,"boot":"BOOT","pid":6,"restarts":1,"wasStopped":true,"tokenHash":"'
    "bd2b1aaf7ef4f09be9f52ce2d8d599674d81aa9d6a4421696dc4d93dd0619d68"
    "2ce56b4d64a9ef097761ced99e0f67265b5f76085e5b0ee7ca4696b2ad6fe2b2"
    r'","user":"user","workdir":"/tmp","variables":{"A":"é\"\n"},'
    '"systemVariables":{"E2B_SANDBOX":"false"}}'
)


def test_it_opens_whole_and_its_mark_of_a_stop_admits_nobody(start_daemon, sandbox):
    boot = sandbox.sh("echo $(</proc/sys/kernel/random/boot_id) 1 $(cut -d' ' -f22 /proc/1/stat)")
    sandbox.write(STATE, STORED.replace("BOOT", boot.strip()), mode=0o600)
    sandbox.write("/run/e2b/envd-49983.stopped", "", mode=0o600)
    client = start_daemon().client

    assert init_status(client, "a guess") == 401
    assert_admits_only(client, "secret")
    owner = client.using(token="secret")
    assert owner.run(WHO).stdout.decode() == 'user /tmp é"\n'
    assert owner.get("/metrics").json()["envd_restarts"] == 2
