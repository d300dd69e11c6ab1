"""A transfer of any size takes little memory."""

import gzip
import zlib

import pytest

from api.files.helpers import ACCEPT_GZIP, CLOSING, FORM, GZIPPED, MIB, RAW, form, part, post_form

pytestmark = pytest.mark.heavy

BLOCK = b"".join(b"%15d\n" % number for number in range(MIB // 16))
BLOCKS = 128


@pytest.fixture(autouse=True)
def peak_stays_low(daemon):
    yield
    assert daemon.memory("VmHWM") < 8 * MIB


def downloaded_size(client, headers):
    with client.connection() as connection:
        connection.send_request("GET", "/files?path=/home/user/f", headers)
        response = connection.begin_response()
        decode = zlib.decompressobj(31).decompress if headers else bytes
        return sum(len(decode(piece)) for piece in iter(lambda: response.read(MIB), b""))


def test_a_large_file(client, sandbox):
    blocks = [BLOCK] * BLOCKS
    for headers, body in [
        (RAW, blocks),
        (FORM, [part("f", b"").removesuffix(b"\r\n"), *blocks, b"\r\n" + CLOSING]),
        (GZIPPED, gzip.compress(bytes(MIB)) * BLOCKS),
    ]:
        assert client.upload("/home/user/f", body, headers).status == 200
        assert sandbox.path("/home/user/f").stat().st_size == BLOCKS * MIB
    assert downloaded_size(client, {}) == downloaded_size(client, ACCEPT_GZIP) == BLOCKS * MIB


def test_very_many_files_whose_reply_is_large(client):
    files = {f"/tmp/{number % 100}/{number}": b"x" for number in range(100_000)}
    response = post_form(client, form(files))
    assert [each["path"] for each in response.json()] == list(files)
