"""A listener on vsock. The guest has no vsock device, so nothing leaves it."""

import pytest

pytestmark = pytest.mark.heavy


def test_a_command_is_served_over_vsock_to_the_tokens_holder(boot_guest):
    flags = 'ENVD_FLAGS="-listen vsock:1024 -listen tcp::49983 -token-file /etc/token"\n'
    guest = boot_guest(files={"/etc/default/envd": flags, "/etc/token": "s3cret\n"})
    guest.client.token = "s3cret"

    call = "envd exec -addr vsock:1024"
    assert guest.sh(f"seq 50000 | {call} -token-file /etc/token wc -l") == "50000\n"
    assert "token" in guest.sh(f"! {call} true 2>&1")
    assert "vsock:1025" in guest.sh("! envd exec -addr vsock:1025 true 2>&1")
