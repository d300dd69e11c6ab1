"""grpcurl, which knows the services through reflection alone."""

import contextlib
import json
import re
import subprocess

import pytest

from api.protocols.every_method import TOKEN, CallError, call_every_method, service_methods
from conformance.tools import tool


def grpcurl(client, *arguments, options=()):
    token = ["-H", f"X-Access-Token: {client.token}"] if client.token else []
    address = f"{client.host}:{client.port}"
    return [tool("grpcurl"), "-plaintext", *token, *options, address, *arguments]


def output_of(command):
    return subprocess.check_output(command, text=True)


def test_it_lists_and_describes(client):
    client.init(accessToken=TOKEN)
    services = output_of(grpcurl(client, "list")).split()
    listed = [output_of(grpcurl(client, "list", service)).split() for service in services]
    methods = {method.replace("/", ".") for method in service_methods()}
    assert {name for each in listed for name in each if not name.startswith("grpc.")} == methods
    assert "grpc.health.v1.Health" in services
    assert "optional string tag = 3" in output_of(
        grpcurl(client, "describe", "process.StartRequest")
    )


def test_it_checks_health(client):
    answer = output_of(grpcurl(client, "grpc.health.v1.Health/Check"))
    assert json.loads(answer) == {"status": "SERVING"}


@pytest.mark.parametrize("token", [None, "wrong"])
def test_reflection_needs_the_token(client, token):
    client.init(accessToken=TOKEN)
    command = grpcurl(client.using(token=token), "list")
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "Unauthenticated" in result.stderr


def test_it_calls_every_method(client):
    def responses(process):
        text = ""
        for line in process.stdout:
            text += line
            if line in ("}\n", "{}\n"):
                yield json.loads(text)
                text = ""
        if process.wait() != 0:
            errors = process.stderr.read()
            match = re.search(r"Code: (\w+)\n *Message: (.*)", errors)
            assert match, errors
            raise CallError(match[1], match[2])

    @contextlib.contextmanager
    def call(method, requests):
        data = "".join(json.dumps(request) for request in requests)
        command = grpcurl(client, method, options=["-d", data])
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **pipes) as process:
            try:
                yield responses(process)
            finally:
                process.kill()

    call_every_method(client, call)
