"""The blocks that show output or configuration, beside what the daemon gives and takes."""

import base64
import contextlib
import hashlib
import json
import re
import shlex

import pytest
from rootfs.envd_boot import qemu

from api.host.test_init_volumes import MOUNT
from api.upgrade.helpers import answers, upgrade
from local.server import BOOT_SECONDS, BUSYBOX
from manual.pages import takes
from support.client import DEFAULT_PORT, Client
from support.connect import RpcError
from support.waiting import wait_until

pytestmark = pytest.mark.heavy


def shape(text):
    """Its words, whatever the numbers in them."""
    return re.sub(r"\d+", "0", text).split()


@takes("docs/client.md", table="PID  USER")
def test_the_table_of_ps(start_daemon, sandbox, table):
    sandbox.write("/usr/local/bin/npm", "#!/bin/sh\nseq 4000; exec sleep 999\n", mode=0o755)
    client = start_daemon("-user=user", "-start=npm run dev").client
    with pytest.raises(RpcError, match="^deadline_exceeded"):
        client.run(["/bin/bash", "-l", "-c", "sleep 99"], headers={"Connect-Timeout-Ms": "500"})
    wait_until(lambda: shape(sandbox.sh("envd ps")) == shape(table.text), "ps to match")


@takes("docs/client.md", instruction="HEALTHCHECK")
def test_the_health_check(daemon, sandbox, instruction):
    command = json.loads(instruction.text.removeprefix("HEALTHCHECK CMD"))
    assert sandbox.popen(command, "user").wait() == 0
    daemon.stop()
    assert sandbox.popen(command, "user").wait() == 1


@takes("docs/protocols.md", formula="signature =")
@pytest.mark.parametrize("expiry", [None, 4_000_000_000])
def test_the_signature(client, formula, expiry):
    client.init(accessToken="s3cret")
    values = {"path": "/etc/passwd", "username": "user", "signature_expiration": expiry}
    parts = values | {"read|write": "read", "token": "s3cret"}
    text = re.sub(r"\[(.*)\]", r"\1" if expiry else "", formula.text)
    names = {
        "sha256": lambda text: hashlib.sha256(text.encode()).digest(),
        "base64": lambda digest: base64.b64encode(digest).decode().rstrip("="),
    }
    exec(re.sub("<(.*?)>", lambda each: str(parts[each[1]]), text), names)
    assert Client().get("/files", query=values | {"signature": names["signature"]}).status == 200


@takes("docs/host.md", body="volumeMounts")
def test_the_request_for_a_volume(client, sandbox, body):
    sandbox.write("/usr/local/sbin/mount", MOUNT, mode=0o755)
    assert client.post("/init", body.text).status == 204
    (volume,) = json.loads(body.text)["volumeMounts"]
    assert sandbox.sh(f"findmnt -no SOURCE {volume['path']}").strip() == volume["nfs_target"]


@takes("docs/freeze-and-upgrade.md", audit="X-Envd-Freeze-Audit:", handover="X-Envd-Handover:")
def test_the_headers_of_init(first_sandbox, audit, handover):
    def check(block):
        name, value = block.text.split(":", 1)
        response = first_sandbox.post("/init", json={"accessToken": first_sandbox.token})
        assert shape(response.headers[name]) == shape(value)

    assert first_sandbox.post("/freeze?mode=hierarchy").status == 204
    check(audit)
    upgrade(first_sandbox)
    check(handover)


@takes("docs/services.md", arguments="init=/usr/bin/envd")
@takes("docs/virtual-machines.md", flags="-listen vsock")
def test_a_guest_with_the_kernel_arguments_and_the_flags(network, tmp_path, arguments, flags):
    assert "-isnotfc" in shlex.split(flags.text, comments=True)
    machine = qemu.Machine(
        BUSYBOX,
        qemu.best_accelerator(qemu.NATIVE),
        ports={DEFAULT_PORT: DEFAULT_PORT},
        files={"/etc/envd/flags": flags.text, "/etc/envd/token": "s3cret\n"},
        kernel_arguments=arguments.text.strip(),
    )
    client, console = Client(token="s3cret"), tmp_path / "console"
    command = [*machine.boot_command(tmp_path), "-snapshot"]  # The disk stays as it is.
    with contextlib.closing(qemu.Qemu(command, console)):
        wait_until(lambda: answers(client), "the guest", BOOT_SECONDS)
        assert Client().get("/envs").status == 401
        call = "envd exec -addr vsock:49983 -token-file /etc/envd/token cat /proc/1/comm"
        assert client.run(call).stdout == b"init\n"
        wait_until(lambda: '"process_start"' in console.read_text(), "the records of -verbose")
