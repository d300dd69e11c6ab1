"""/init with Debian's own mount.nfs and iptables, and an NFS server inside the guest."""

from pathlib import Path

import pytest

from guest.metadata import PORT, TOKEN, boot_with_metadata
from support.waiting import wait_until

pytestmark = pytest.mark.heavy

# The daemon's limit for one volume is 20 s. The rest is for an emulated guest on a busy machine.
GIVES_UP_WITHIN = 40


@pytest.fixture
def guest(boot_guest):
    files = {
        "/usr/bin/serve-nfs": Path(__file__).with_name("nfs").joinpath("serve").read_text(),
        "/srv/data/greeting": "hello",
        "/srv/inner/greeting": "from inside",
    }
    guest = boot_guest(image="nfs", files=files, memory_mib=512)
    guest.client.timeout = 200
    guest.sh("/usr/bin/serve-nfs </dev/null >/tmp/log 2>&1 || ! cat /tmp/log >&2", tag="_system")
    return guest


def mount(guest, lifecycle, server="127.0.0.1", **volumes):
    mounts = [
        {"nfs_target": f"{server}:/srv/{name}", "path": path} for name, path in volumes.items()
    ]
    client = guest.client.using(timeout=GIVES_UP_WITHIN * len(volumes))
    return client.post("/init", json={"volumeMounts": mounts, "lifecycleID": lifecycle})


def silence_connection(guest):
    port = guest.sh("ss -Htn state established dport 2049").split()[2].rpartition(":")[2]
    guest.sh(f"iptables -A OUTPUT -p tcp --sport {port} -j DROP")


def assert_remounts(guest, lifecycle, volumes):
    response = mount(guest, lifecycle, **volumes)
    assert response.status == 204, response
    assert guest.sh("grep -c ' nfs ' /proc/mounts; cat /mnt/data/new") == "2\nwritten"


def test_volumes_mount_in_each_life_and_dead_servers_fail(guest):
    volumes = {"inner": "/mnt/data/inner", "data": "/mnt/data"}
    response = mount(guest, "one", **volumes)
    assert response.status == 204, response
    assert guest.sh("cat /mnt/data/greeting /mnt/data/inner/greeting") == "hellofrom inside"
    assert guest.client.upload("/mnt/data/new", b"written").status == 200
    assert guest.sh("cat /srv/data/new") == "written"

    # A new mount must not share the connection of the old ones, which a resume has left dead.
    silence_connection(guest)
    assert_remounts(guest, "two", volumes)

    # A frozen reader keeps the old connection in use. The host resets it, knowing nothing of it.
    silence_connection(guest)
    reader = guest.client.start(["cat", "/mnt/data/inner/greeting"])
    wait_until(lambda: "rpc_wait" in guest.sh(f"cat /proc/{reader.pid}/wchan"))
    assert guest.client.post("/freeze").status == 204
    guest.sh("iptables -F OUTPUT; ss -K state established sport 2049", tag="_system")
    assert_remounts(guest, "three", volumes)

    guest.sh("iptables -A OUTPUT -d 127.0.0.3 -j DROP")
    for server, cause in [("127.0.0.2", "refused"), ("127.0.0.3", "did not finish")]:
        response = mount(guest, server, server, data="/mnt/dead")
        assert (response.status, response.headers["X-Envd-Failed-Volume"]) == (400, "/mnt/dead")
        assert cause in response.text
    assert guest.sh("cat /mnt/data/new") == "written"


def test_the_route_is_repinned_past_the_guests_own_nat(boot_guest):
    guest = boot_with_metadata(boot_guest, image="nfs")
    guest.client.timeout = 200
    guest.sh(f"iptables -t nat -A OUTPUT -p tcp --dport {PORT} -j REDIRECT --to-ports 9")
    assert guest.client.post("/init", json={"accessToken": "wrong"}).status == 401
    guest.client.init(accessToken=TOKEN)
    rules = guest.sh("iptables -t nat -S OUTPUT").splitlines()[1:]
    assert [rule.partition(" -j ")[2].split()[0] for rule in rules] == ["RETURN", "REDIRECT"]
