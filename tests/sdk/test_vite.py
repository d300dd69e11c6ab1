"""Vite closes its loopback listener and probes all addresses whenever its configuration changes."""

import contextlib
import ctypes
import http.client
import os

import pytest

from sdk import host_proxy
from support import linux, paths
from support.waiting import wait_until

pytestmark = pytest.mark.sdks("latest-sync")

# A Node from conda-forge would look for its OpenSSL settings where it was installed.
VITE = "OPENSSL_CONF=/dev/null /opt/node/bin/node /opt/clients/node_modules/vite/bin/vite.js"
EDITS = 10


def lend(sandbox, directory, place):
    """Mounts one of the machine's directories in the sandbox, read-only."""
    open_tree, move_mount, clone, from_descriptor = 428, 429, 1, 4
    syscall = ctypes.CDLL(None).syscall
    tree = syscall(open_tree, -1, bytes(directory), clone | os.O_CLOEXEC)
    sandbox.sh(f"mkdir {place}")
    assert sandbox.call(syscall, move_mount, tree, b"", -1, place.encode(), from_descriptor) == 0
    os.close(tree)
    sandbox.call(linux.mount, "", place, flags=linux.MS_BIND | linux.MS_REMOUNT | linux.MS_RDONLY)


@pytest.fixture
def proxy(peer, sandbox, node, control_plane):
    lend(sandbox, paths.NODE.resolve().parents[1], "/opt/node")
    lend(sandbox, paths.JAVASCRIPT_CLIENTS, "/opt/clients")
    with host_proxy.serve(peer, control_plane.sandbox_id) as proxy:
        yield proxy


def configuration(edit):
    return f"export default {{ server: {{ allowedHosts: true, headers: {{ Edit: '{edit}' }} }} }}"


@pytest.mark.heavy
def test_vite_keeps_its_port_while_its_configuration_is_edited(sbx, proxy):
    def served_edit():
        # As it restarts, Vite drops the requests that it has not answered.
        with contextlib.suppress(http.client.HTTPException, ConnectionError):
            response, connection = proxy.get(sbx.get_host(5173), "/")
            with response, connection:
                is_served = b"Hello" in response.read()
                return response.headers["Edit"] if is_served else None

    sbx.files.write("site/index.html", "<h1>Hello</h1>")
    sbx.files.write("site/vite.config.mjs", configuration(0))
    sbx.commands.run(f"cd site; {VITE} >../log 2>&1", background=True, timeout=0)
    for edit in range(EDITS + 1):
        if edit > 0:
            sbx.files.write("site/vite.config.mjs", configuration(edit))
        wait_until(lambda edit=edit: served_edit() == str(edit), f"edit {edit} to be served")
    assert "in use" not in sbx.files.read("log")
