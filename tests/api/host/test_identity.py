"""The sandbox's ids after a restore."""

from support.waiting import wait_until


def test_the_first_command_after_a_restore_has_the_new_id(metadata, collector, start_hosted):
    metadata.publish("old", token="one", address=collector.url)
    client = start_hosted().client
    client.init(accessToken="one")
    wait_until(lambda: client.get("/envs").json().get("E2B_SANDBOX_ID") == "old")

    metadata.publish("new", token="two", address=collector.url)
    client.init(accessToken="two")
    metadata.gate.clear()  # No later poll can help.
    assert client.run("echo $E2B_SANDBOX_ID").stdout == b"new\n"
    assert collector.wait_for("echo $E2B_SANDBOX_ID")["instanceID"] == "new"
