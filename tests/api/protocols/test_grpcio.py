"""The stock gRPC client, with stubs generated from proto/ in the ordinary way."""

import contextlib
import importlib
import shutil
import subprocess

import grpc
import pytest
from google.protobuf import json_format

from api.protocols.every_method import SERVICES, TOKEN, CallError, call_every_method, proto_files
from support import paths


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    """For each package, its message module and its stub class."""
    directory = tmp_path_factory.mktemp("stubs")
    options = [f"--proto_path={paths.REPOSITORY}/proto"]
    options += [f"--plugin=protoc-gen-grpc={shutil.which('grpc_python_plugin')}"]
    options += [f"--python_out={directory}", f"--grpc_out={directory}"]
    subprocess.run(["protoc", *options, *proto_files()], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(directory)
        return {
            name: (
                importlib.import_module(f"{name}.{name}_pb2"),
                getattr(importlib.import_module(f"{name}.{name}_pb2_grpc"), f"{name.title()}Stub"),
            )
            for name in SERVICES
        }


def as_dicts(responses):
    try:
        yield from map(json_format.MessageToDict, responses())
    except grpc.RpcError as error:
        raise CallError(error.code().name, error.details()) from None


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_it_calls_every_method(client, generated, compression):
    @contextlib.contextmanager
    def call(method, requests):
        package, name = method.partition(".")[0], method.partition("/")[2]
        messages, stub = generated[package]
        descriptor = messages.DESCRIPTOR.services_by_name[package.title()].methods_by_name[name]
        request_class = getattr(messages, descriptor.input_type.name)
        requests = (json_format.ParseDict(each, request_class()) for each in requests)
        argument = requests if descriptor.client_streaming else next(requests)
        function, metadata = getattr(stub(channel), name), [("x-access-token", TOKEN)]
        if descriptor.server_streaming:
            stream = function(argument, metadata=metadata)
            yield as_dicts(lambda: stream)
            stream.cancel()
        else:
            yield as_dicts(lambda: [function(argument, metadata=metadata)])

    with grpc.insecure_channel(f"{client.host}:{client.port}", compression=compression) as channel:
        call_every_method(client, call)
