"""The stock gRPC client, with stubs generated from proto/ in the ordinary way."""

import contextlib
import importlib
import shutil
import subprocess

import grpc
import pytest
from google.protobuf import json_format

from api.protocols.every_method import SERVICES, TOKEN, CallError, proto_files
from support import paths


def generate_stubs(directory):
    """For each package, its message module and its stub class."""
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


def caller(generated, channel):
    """The function that call_every_method takes."""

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

    return call
