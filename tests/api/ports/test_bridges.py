"""The socat bridges that an upgrade from E2B's daemon leaves behind."""

import pytest

from api.ports.helpers import assert_reachable, connected, listen, wait_for_forward
from api.upgrade.helpers import HANDOVER, answers, encode
from support.network import GUEST_ADDRESS
from support.waiting import wait_until

# Plays E2B's daemon, and executes ours once the test has written the handover.
OLD_IMAGE = f"""#!/bin/bash
mkfifo /tmp/go
set -m
socat TCP4-LISTEN:3000,bind={GUEST_ADDRESS},reuseaddr,fork TCP4:127.0.0.1:3000 &
read -r </tmp/go
exec "$@" --resume-handover
"""


def test_a_response_that_a_bridge_was_carrying_is_reset(peer, sandbox, start_daemon):
    sandbox.write("/tmp/old-image", OLD_IMAGE, mode=0o755)
    daemon = start_daemon(wrapper=["/tmp/old-image"], wait=False)
    wait_for_forward(3000)
    bridge = {2: 3000, 5: int(sandbox.sh("pidof socat"))}
    with listen("127.0.0.1", 3000) as server, connected(peer, server) as (outside, inside):
        inside.sendall(b"the first part")
        assert outside.recv(100) == b"the first part"
        sandbox.write(HANDOVER, encode({1: 1, 2: "0.10.2", 7: bridge}), mode=0o600)
        sandbox.write("/tmp/go", "\n")
        for end in outside, inside:
            with pytest.raises(ConnectionResetError):
                end.recv(1)
        wait_until(lambda: answers(daemon.client), "the new image to answer /health")
        daemon.client.init()
        wait_until(lambda: daemon.client.call("ports.Ports/List")["ports"][0].get("forwarded"))
        assert_reachable(peer, server)
