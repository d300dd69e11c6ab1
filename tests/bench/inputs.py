"""The files that rows work on. Those that take a rig are made once, and stay in the page cache."""

import functools
import os
import random
import stat

from .results import KIB, MIB

BOUNDARY = "bench-4f1c9a7be2d04c58"
MULTIPART = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}
LAST_BOUNDARY = f"--{BOUNDARY}--\r\n".encode()
SMALL_FILE = b"x" * KIB


def _repeat_block(rig, block, size):
    """A block is far longer than gzip's window, so repeating it does not help compression."""
    path = rig.unused_path("/home")

    def write():
        with open(path, "wb") as file:
            for _ in range(size // len(block)):
                file.write(block)
            os.fsync(file.fileno())  # Or writing it back would disturb the samples.

    rig.sandbox.call(write)
    return path


@functools.cache
def random_file(rig, size):
    return _repeat_block(rig, random.Random(1).randbytes(MIB), size)


@functools.cache
def text_file(rig, size):
    """Lines of made-up words, some far more common than others."""
    generator = random.Random(1)
    letters = "etaoinshrdlucmfwypvbgk"
    words = ["".join(generator.choices(letters, k=generator.randint(2, 9))) for _ in range(2000)]
    chosen = generator.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=MIB // 2)
    lines = (" ".join(chosen[start : start + 12]) for start in range(0, len(chosen), 12))
    return _repeat_block(rig, "\n".join(lines).encode()[:MIB], size)


@functools.cache
def directory_of(rig, count, parent):
    path = rig.unused_path(parent)

    def fill():
        os.mkdir(path)
        for index in range(count):
            os.mknod(f"{path}/file-{index}", stat.S_IFREG | 0o644)

    rig.sandbox.call(fill)
    return path


def part_head(path):
    disposition = f'Content-Disposition: form-data; name="file"; filename="{path}"'
    return f"--{BOUNDARY}\r\n{disposition}\r\n\r\n".encode()


def small_files_request(rig, count, directory):
    parts = (part_head(f"{directory}/{index}") + SMALL_FILE + b"\r\n" for index in range(count))
    return rig.request("POST", "/files?username=root", MULTIPART, b"".join(parts) + LAST_BOUNDARY)
