"""The suite of every filesystem on a real NFS volume, and handles that go stale on its server."""

import socket

import pytest

from api.files.helpers import MIB, begin_upload, noise
from api.files.test_filesystems import (  # noqa: F401 (pytest finds tests by name)
    archive,
    listing,
    test_a_download_beside_overwrites_is_wholly_one_version,
    test_a_failed_upload_changes_nothing,
    test_a_second_upload_overtakes_a_stalled_new_file,
    test_a_tree_is_moved_listed_packed_and_removed,
    test_metadata_owners_and_modes,
    test_uploads_and_overwrites,
    upload,
)
from api.files.volumes import VOLUME, Volume
from guest.slow_test_init import guest, mount  # noqa: F401 (and fixtures)

pytestmark = pytest.mark.heavy

EXPORT = "/srv/data"


@pytest.fixture
def client(guest):  # noqa: F811
    guest.sh(f"rm {EXPORT}/greeting")
    assert mount(guest, "one", data=VOLUME).status == 204
    return guest.client


@pytest.fixture
def volume(client):
    return Volume(lambda name: client.download(f"{EXPORT}/{name}").body, has_metadata=False)


def test_a_directory_whose_handle_goes_stale_during_a_tar(guest, client):  # noqa: F811
    files = {"d/big": bytes(64 * MIB), **{f"d/f{number}": b"" for number in range(250)}}
    guest.sh(f"mkdir -p {EXPORT}/w/d; cd {EXPORT}/w/d; truncate -s 64M big; touch f{{0..249}}")
    # The same files, in a new directory of the same name.
    renew = f"cd {EXPORT}/w; mkdir new; mv d/* new; mv -T new d"
    with client.connection() as connection:
        connection.send_request("GET", f"/files?path={VOLUME}/w&format=tar", {}, None)
        response = connection.begin_response("GET")
        start = response.read(MIB)
        guest.sh(renew)
        is_whole = archive(start + response.read()) == files
    assert is_whole
    guest.sh(renew)
    assert listing(client, f"{VOLUME}/w") == sorted(["d", *files])
    guest.sh(renew)
    client.call("Remove", {"path": f"{VOLUME}/w"})
    assert guest.sh(f"ls -A {EXPORT}") == ""


def test_an_overwrite_beside_a_root_that_is_nearly_full(guest, client, volume):  # noqa: F811
    """The export is on the root's own disk, so only the temporary directories are made small."""
    guest.sh("for d in /var/tmp /tmp; do mount -t tmpfs -o size=6m small $d; done")
    upload(client, f"{VOLUME}/f", b"old")
    with begin_upload(client, f"{VOLUME}/f", 12 * MIB) as connection:
        connection.send(noise(12 * MIB)[:-1])
        connection.socket.shutdown(socket.SHUT_WR)
        assert connection.read_response().status == 400
    assert volume.stored("f") == b"old"
    upload(client, f"{VOLUME}/f", noise(12 * MIB))
    assert volume.stored("f") == noise(12 * MIB)
    assert guest.sh(f"ls -A {EXPORT}") == "f\n"
