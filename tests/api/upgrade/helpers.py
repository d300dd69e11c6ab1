"""Live upgrades as the host makes them, and handover files built from field numbers alone."""

import json

import pytest

from support.waiting import wait_until

NEXT = "/usr/bin/envd.next"
HANDOVER = "/run/e2b/envd-handover.pb"
NOTHING_CARRIED = {
    "failed": False,
    "procs": 0,
    "procs_failed": 0,
    "retained": 0,
    "retained_failed": 0,
    "watchers": 0,
    "watchers_failed": 0,
    "env_vars": 0,
}


def answers(client, path="/health", status=204):
    try:
        return client.using(timeout=2).get(path).status == status
    except OSError:
        return False


def post_upgrade(client, binary):
    return client.post("/upgrade", binary, headers={"X-Envd-Upgrade-Bin": NEXT})


def upgrade(client, binary=b""):
    """Sends an upgrade that must succeed, and waits until the new image listens."""
    with pytest.raises(ConnectionError):
        pytest.fail(f"the upgrade was answered: {post_upgrade(client, binary)}")
    wait_until(lambda: answers(client), "the new image to answer /health")


def init_after_upgrade(client, **fields):
    """Calls /init with the client's token, and returns X-Envd-Handover."""
    response = client.post("/init", json={"accessToken": client.token, **fields})
    assert response.status == 204, response
    return json.loads(response.headers["X-Envd-Handover"])


def _varint(number):
    number &= 2**64 - 1
    data = b""
    while number > 0x7F:
        data += bytes([number & 0x7F | 0x80])
        number >>= 7
    return data + bytes([number])


def encode(fields):
    """A protobuf message from {number: value}. A dict is a message, and a list repeats."""
    data = b""
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                data += _varint(number << 3) + _varint(value)
                continue
            if not isinstance(value, bytes):
                value = encode(value) if isinstance(value, dict) else value.encode()
            data += _varint(number << 3 | 2) + _varint(len(value)) + value
    return data


def decode(data):
    """{number: [values]} of one message, where a value is a signed number or bytes."""
    stream, fields = iter(data), {}

    def varint():
        number = 0
        for shift, byte in enumerate(stream):
            number |= (byte & 0x7F) << 7 * shift
            if byte < 0x80:
                return number - 2**64 if number >= 2**63 else number
        return None

    while (key := varint()) is not None:
        value = varint()
        if key & 7 == 2:
            value = bytes(next(stream) for _ in range(value))
        fields.setdefault(key >> 3, []).append(value)
    return fields
