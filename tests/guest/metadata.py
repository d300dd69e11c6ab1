"""A mock of the metadata service on a guest's own loopback, which vouches for one token."""

import json

from api.host.mocks import token_hash
from support.waiting import wait_until

PORT = 8169
TOKEN = "vouched-for"

_ANSWER_ONE_REQUEST = """#!/bin/bash
read -r method _
while read -r line && [ "$line" != $'\\r' ]; do :; done
reply=session
[ "$method" = PUT ] || read -r reply </etc/metadata
printf 'HTTP/1.1 200 OK\\r\\nContent-Length: %d\\r\\n\\r\\n%s' ${#reply} "$reply"
"""


def boot_with_metadata(boot_guest, **setup):
    """A guest whose daemon believes it is in Firecracker, and has read the document."""
    document = json.dumps({"instanceID": "sbx", "accessTokenHash": token_hash(TOKEN)})
    files = {"/usr/bin/metadata": _ANSWER_ONE_REQUEST, "/etc/metadata": document}
    guest = boot_guest(f"-mmds-addr=127.0.0.1:{PORT}", files=files, **setup)
    listen = ["busybox", "nc", "-ll", "-p", str(PORT), "-e", "/usr/bin/metadata"]
    guest.client.start(listen, tag="_system").close()
    wait_until(lambda: "E2B_SANDBOX_ID" in guest.client.get("/envs").json(), timeout=60)
    return guest
