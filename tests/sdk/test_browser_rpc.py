"""A page in Chromium, on another origin, calls the daemon through connect-web."""

import base64
import contextlib
import json
import subprocess
from pathlib import Path

import pytest

from api.protocols.every_method import TOKEN, CallError, call_every_method, proto_files
from support import paths

DRIVER = Path(__file__).parent / "browser/driver.mjs"


@pytest.fixture
def page(node):
    """page(name, *arguments) calls a function of browser/page.mjs."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([paths.NODE, DRIVER], env=node.environment, text=True, **pipes) as driver:

        def evaluate(*call):
            print(json.dumps(call), file=driver.stdin, flush=True)
            return json.loads(driver.stdout.readline())

        yield evaluate
        driver.terminate()


def descriptors():
    options = [f"--proto_path={paths.REPOSITORY}/proto", "--include_imports", "-o/dev/stdout"]
    return base64.b64encode(subprocess.check_output(["protoc", *options, *proto_files()])).decode()


@pytest.mark.heavy
@pytest.mark.parametrize(("protocol", "is_binary"), [("connect", False), ("grpc-web", True)])
def test_a_page_calls_every_method(client, page, protocol, is_binary):
    def responses(number):
        while not (result := page("next", number)).get("done"):
            if "code" in result:
                raise CallError(result["code"], result["message"])
            yield result["value"]

    @contextlib.contextmanager
    def call(method, requests):
        number = page("open", method, requests)
        yield responses(number)
        page("close", number)

    settings = {"baseUrl": client.url, "protocol": protocol, "useBinaryFormat": is_binary}
    page("configure", {**settings, "headers": {"X-Access-Token": TOKEN}, "files": descriptors()})
    call_every_method(client, call)
