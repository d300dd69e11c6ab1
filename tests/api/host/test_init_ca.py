"""The CA bundle of /init."""

import hashlib
import json
import shlex
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from support.hanging_mount import HangingMount
from support.waiting import wait_until

BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
SOURCES = "/usr/local/share/ca-certificates"
STATE = "/run/e2b/ca/state.json"


@pytest.fixture(scope="module")
def certificates():
    """Four self-signed ones, as PEM."""
    command = shlex.split("openssl req -x509 -newkey ed25519 -nodes -keyout /dev/null -subj")
    return [
        subprocess.run([*command, f"/CN={name}"], capture_output=True, check=True, text=True).stdout
        for name in "abcd"
    ]


@pytest.fixture(autouse=True)
def image_bundle(sandbox, certificates):
    """The image comes with the last certificate."""
    sandbox.sh(f"rm -rf {SOURCES} {BUNDLE}")
    sandbox.write(BUNDLE, certificates[-1])


def id_of(pem):
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(pem)).hexdigest()


def wait_until_tidy(sandbox, wanted, kept):
    expected = {"desiredPEM": "".join(wanted), "owned": [id_of(each) for each in wanted]}
    sources = {f"e2b-{id_of(each)}.crt": each for each in wanted}
    wait_until(lambda: sandbox.read(BUNDLE).decode() == "".join(kept + wanted))
    wait_until(lambda: all(sandbox.path(f"{SOURCES}/{name}").exists() for name in sources))
    wait_until(lambda: json.loads(sandbox.read(STATE)) == expected)
    ours = sandbox.path(SOURCES).glob(f"e2b-{'?' * 64}.crt")
    assert {file.name: file.read_text() for file in ours} == sources


def test_a_certificate_is_trusted_by_the_time_of_the_answer(client, sandbox, certificates):
    a, *_, image = certificates
    sandbox.write("/tmp/a.pem", a)
    client.init(caBundle=a)
    assert sandbox.sh(f"openssl verify -CAfile {BUNDLE} /tmp/a.pem") == "/tmp/a.pem: OK\n"
    wait_until_tidy(sandbox, [a], [image])
    modes = sandbox.sh(f"stat -c %a /run/e2b/ca {STATE} {BUNDLE} {SOURCES} {SOURCES}/*.crt")
    assert modes.split() == ["700", "600", "644", "755", "644"]


def test_a_new_set_replaces_the_old_and_nothing_else(client, sandbox, certificates):
    a, b, c, image = certificates
    for name in "mine.crt", "e2b-mine.crt", "e2b-ca.crt":
        sandbox.write(f"{SOURCES}/{name}", b + c if name == "mine.crt" else a + b)
    client.init(caBundle=a + b)
    client.init(caBundle="\n " + (b + c + b).replace("\n", "\r\n"))
    wait_until_tidy(sandbox, [b, c], [image])
    left = {file.name for file in sandbox.path(SOURCES).iterdir() if len(file.name) < 64}
    assert left == {"mine.crt", "e2b-mine.crt"}


def test_the_same_set_is_not_written_again(client, sandbox, certificates):
    a, b, _, image = certificates
    client.init(caBundle=a + b)
    wait_until_tidy(sandbox, [a, b], [image])
    sandbox.write(BUNDLE, "untouched")
    for text in a + b, b + a, "":
        client.init(caBundle=text)
    assert sandbox.read(BUNDLE) == b"untouched"


@pytest.fixture(scope="module")
def roots():
    roots = [file.read_text() for file in Path("/usr/share/ca-certificates/mozilla").iterdir()]
    assert len(roots) > 100
    return roots


def test_what_the_image_came_with_is_never_removed(daemon, sandbox, certificates, roots):
    a, b, _, image = certificates
    sandbox.write(BUNDLE, "".join([*roots, image]))
    daemon.client.init(caBundle=sandbox.read(BUNDLE).decode() + a)
    daemon.restart()
    daemon.client.init(caBundle=b)
    wait_until_tidy(sandbox, [b], [*roots, image])


def test_a_state_that_owns_the_images_certificates(start_daemon, sandbox, certificates, roots):
    """As earlier versions left it, when the host had sent the system's own bundle."""
    a, b, local, image = certificates
    sent = [*roots, local, a]
    sandbox.write(STATE, json.dumps({"desiredPEM": "".join(sent), "owned": [*map(id_of, sent)]}))
    sandbox.write(BUNDLE, "".join([image, *sent]))
    sandbox.write(f"{SOURCES}/company/root.crt", local)
    sandbox.write(f"{SOURCES}/e2b-{id_of(a)}.crt", a)
    start_daemon().client.init(caBundle=b)
    wait_until_tidy(sandbox, [b], [image, *roots, local])


def test_one_that_was_added_before_a_reboot_is_still_replaced(daemon, sandbox, certificates):
    a, b, _, image = certificates
    daemon.client.init(caBundle=a)
    wait_until_tidy(sandbox, [a], [image])
    daemon.stop()
    sandbox.sh("rm -r /run/e2b")
    daemon.start().client.init(caBundle=a)
    daemon.client.init(caBundle=b)
    wait_until_tidy(sandbox, [b], [image])


def test_comments_and_byte_order_marks(client, sandbox, certificates):
    a, b, c, image = certificates
    store = f"\ufeff{image}# Local\n".replace("\n", "\r\n")
    sandbox.write(BUNDLE, store)
    client.init(caBundle=f"\ufeff{a}\n# Issuer: CN=Főtanúsítvány\n-----\n\ufeff{b}The end")
    wait_until_tidy(sandbox, [a, b], [store])
    client.init(caBundle=image + c)
    client.init(caBundle=a)
    wait_until_tidy(sandbox, [a], [store])


def test_every_public_root_is_taken_for_a_certificate(client, sandbox, roots):
    client.init(caBundle="".join(roots))
    assert set(json.loads(sandbox.read(STATE))["owned"]) == {id_of(each) for each in roots}


def test_a_bad_bundle_stops_the_request_part_way(client, sandbox, certificates):
    a, *_, image = certificates
    cut = ssl.DER_cert_to_PEM_cert(ssl.PEM_cert_to_DER_cert(a)[:-1])
    for text, cause in [
        (" ", "no whole PEM block"),
        (a[:-10], "no whole PEM block"),
        (a[:-10] + "\n" + a, "PEM block 1 is incomplete"),
        (a + a[:-10], "PEM block 2 is incomplete"),
        (a + a[10:] + a, "PEM block 2 is incomplete"),
        (a + cut, "block 2 is not an X.509 certificate"),
        (a.replace("CERTIFICATE", "PRIVATE KEY"), "block 1 is not"),
    ]:
        response = client.post("/init", json={"caBundle": text, "envVars": {"A": cause}})
        assert (response.status, cause in response.text) == (400, True), response
        assert client.get("/envs").json()["A"] == cause
    assert sandbox.read(BUNDLE).decode() == image
    assert not sandbox.path(STATE).exists()


def test_a_missing_bundle_fails_until_it_is_back(client, sandbox, certificates):
    a, *_, image = certificates
    sandbox.sh(f"rm {BUNDLE}")
    response = client.post("/init", json={"caBundle": a})
    assert (response.status, BUNDLE in response.text) == (400, True)
    sandbox.write(BUNDLE, image)
    client.init(caBundle=a)
    wait_until_tidy(sandbox, [a], [image])


def test_a_damaged_state_is_named(client, sandbox, certificates):
    sandbox.write(STATE, "{")
    response = client.post("/init", json={"caBundle": certificates[0]})
    assert (response.status, f"'{STATE}' is damaged" in response.text) == (400, True)


def test_a_start_finishes_what_was_left_and_retries(start_daemon, sandbox, certificates):
    a, b, _, image = certificates
    sandbox.write(STATE, json.dumps({"desiredPEM": b, "owned": [id_of(a), id_of(b)]}))
    sandbox.write(BUNDLE, "# comment\n" + a + image)
    sandbox.write(SOURCES, "a file in the way")
    daemon = start_daemon("-verbose")
    wait_until(lambda: "cannot tidy" in daemon.output)
    sandbox.sh(f"rm {SOURCES}; mkdir {SOURCES}; cat >{SOURCES}/e2b-ca.crt <<<'{b}'")
    wait_until_tidy(sandbox, [b], ["# comment\n", image])
    assert sandbox.path(f"{SOURCES}/e2b-ca.crt").exists()


def test_stuck_background_work_holds_up_only_a_new_set(client, sandbox, certificates):
    a, b, _, image = certificates
    with HangingMount(sandbox, "/mnt/dead") as mount:
        sandbox.sh(f"ln -s /mnt/dead/lookup {SOURCES}")
        client.init(caBundle=a)
        mount.wait_for_stuck(1)
        client.init(caBundle=a)
        with client.connection() as connection:
            connection.send_request("POST", "/init", {}, json.dumps({"caBundle": b}))
            connection.socket.shutdown(socket.SHUT_WR)
            assert connection.read_response().status == 503
        client.init()
        sandbox.sh(f"rm {SOURCES}")
    client.init(caBundle=b)
    wait_until_tidy(sandbox, [b], [image])
