"""Message classes, compiled from proto/ on first use.

They live in a pool of their own, so that they cannot collide with an SDK's copy of the same names.
"""

import base64
import functools
import json
import subprocess
import tempfile
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from . import paths

# A short name that several services have means the one that the SDKs call.
_SDK_SERVICES = ("process.Process/", "filesystem.Filesystem/")


@functools.cache
def _compile():
    root = paths.REPOSITORY / "proto"
    with tempfile.NamedTemporaryFile() as output:
        options = [f"--proto_path={root}", "--include_imports", f"-o{output.name}"]
        subprocess.run(["protoc", *options, *sorted(root.rglob("*.proto"))], check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(Path(output.name).read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    methods = {}
    for file in files:
        pool.Add(file)
        for service in pool.FindFileByName(file.name).services_by_name.values():
            methods |= {f"{service.full_name}/{each.name}": each for each in service.methods}
    return pool, methods


def message_class(name):
    """The class for a full name, such as "process.StartRequest"."""
    pool, _ = _compile()
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


class Method:
    """An RPC, named as "Stat" or as "filesystem.Filesystem/Stat"."""

    def __init__(self, name):
        _, methods = _compile()
        matches = [each for each in methods if f"/{each}".endswith(f"/{name}")]
        matches = [each for each in matches if each.startswith(_SDK_SERVICES)] or matches
        if len(matches) != 1:
            raise LookupError(f"'{name}' names {len(matches)} methods in proto/: {matches}")
        descriptor = methods[matches[0]]
        self.path = f"/{matches[0]}"
        self.request_class = message_factory.GetMessageClass(descriptor.input_type)
        self.response_class = message_factory.GetMessageClass(descriptor.output_type)

    def encode(self, request, codec="proto"):
        """Encodes a dict in the JSON mapping, whose bytes fields may be bytes. Bytes pass as is."""
        if isinstance(request, bytes):
            return request
        text = json.dumps(request, default=lambda data: base64.b64encode(data).decode())
        if codec == "json":
            return text.encode()
        return json_format.Parse(text, self.request_class()).SerializeToString()

    def decode(self, data, codec="proto"):
        """Returns a response as a dict in the JSON mapping, whichever codec carried it."""
        if codec == "json":
            return json.loads(data)
        return json_format.MessageToDict(self.response_class.FromString(data))
