"""A FUSE filesystem that leaves chosen requests unanswered, as a dead network mount does.

with HangingMount(sandbox, "/mnt/dead") as mount:
    ...                        # Start calls on /mnt/dead/lookup-1, /mnt/dead/read-1 and so on.
    mount.wait_for_stuck(50)
    ...
    mount.release()            # They all complete.

A name that begins with "lookup", "read", "write" or "flush" hangs in that operation, and one that
begins with "missing" is not there. Any other is a file that holds CONTENT and discards writes. Give
each call its own name, or the kernel queues it behind another and it never arrives here.
"""

import errno
import os
import select
import stat
import struct
import threading

from . import linux
from .waiting import wait_until

CONTENT = b"slow but sure\n"

_LOOKUP, _FORGET, _GETATTR, _SETATTR, _OPEN, _READ, _WRITE, _STATFS = 1, 2, 3, 4, 14, 15, 16, 17
_RELEASE, _FLUSH, _INIT, _OPENDIR, _READDIR, _RELEASEDIR = 18, 25, 26, 27, 28, 29
_INTERRUPT, _BATCH_FORGET = 36, 42
_HANGS_IN = {_READ: b"read", _WRITE: b"write", _FLUSH: b"flush"}
_REQUEST_HEADER = struct.Struct("=IIQQ16x")
_ROOT = 1
_PARALLEL_DIROPS = 1 << 18
_DIRECT_IO = 1


class HangingMount:
    def __init__(self, sandbox, path, lookup_prefix=b"lookup"):
        self.path = path
        self._prefixes = _HANGS_IN | {_LOOKUP: lookup_prefix}
        self._names = {_ROOT: b""}
        self._held = []
        self._hanging = True
        self._lock = threading.Lock()
        self._device = sandbox.call(self._mount)
        self._stop = os.eventfd(0)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        # This waits for the handshake. A lookup that began before it would keep the others out.
        os.statvfs(sandbox.path(path))

    @property
    def stuck(self):
        """How many requests are waiting for an answer."""
        return len(self._held)

    def wait_for_stuck(self, count):
        wait_until(lambda: self.stuck >= count, f"{count} calls to hang on {self.path}")

    def release(self):
        """Answers what is waiting, and hangs no more."""
        with self._lock:
            self._hanging = False
            while self._held:
                self._answer(*self._held.pop(0))

    def close(self):
        """Fails what is waiting, and every later call. The mount goes with the sandbox."""
        os.eventfd_write(self._stop, 1)
        self._thread.join()
        os.close(self._device)
        os.close(self._stop)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _mount(self):
        os.makedirs(self.path, exist_ok=True)
        device = os.open("/dev/fuse", os.O_RDWR | os.O_NONBLOCK)
        options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
        linux.mount("hanging", self.path, "fuse", options=options)
        return device

    def _serve(self):
        poll = select.poll()
        poll.register(self._device, select.POLLIN)
        poll.register(self._stop, select.POLLIN)
        while self._stop not in dict(poll.poll()):
            try:
                request = os.read(self._device, 1 << 18)
            except BlockingIOError:
                continue
            except OSError:  # Unmounted.
                return
            _, opcode, unique, node = _REQUEST_HEADER.unpack_from(request)
            body = request[_REQUEST_HEADER.size :]
            name = body if opcode == _LOOKUP else self._names.get(node, b"")
            with self._lock:
                if self._hanging and name.startswith(self._prefixes.get(opcode, ())):
                    self._held.append((opcode, unique, node, body))
                elif opcode not in (_FORGET, _BATCH_FORGET, _INTERRUPT):
                    self._answer(opcode, unique, node, body)

    def _answer(self, opcode, unique, node, body):
        result = self._result(opcode, node, body)
        error, reply = (result, b"") if isinstance(result, int) else (0, result)
        os.write(self._device, struct.pack("=IiQ", 16 + len(reply), -error, unique) + reply)

    def _result(self, opcode, node, body):
        """The reply's bytes, as <linux/fuse.h> lays them out, or an errno."""
        if opcode == _INIT:
            return struct.pack("=IIIIHHI40x", 7, 31, 0, _PARALLEL_DIROPS, 1024, 1024, 1 << 17)
        if opcode == _LOOKUP:
            if body.startswith(b"missing"):
                return errno.ENOENT
            node = int.from_bytes(body[:-1], "big") % (2**61 - 1) + _ROOT + 1
            self._names[node] = body[:-1]
            return struct.pack("=Q32x", node) + _attributes(node)
        if opcode in (_GETATTR, _SETATTR):
            return bytes(16) + _attributes(node)
        if opcode in (_OPEN, _OPENDIR):
            return struct.pack("=QI4x", 0, _DIRECT_IO if opcode == _OPEN else 0)
        if opcode in (_READ, _WRITE):
            offset, size = struct.unpack_from("=8xQI", body)
            return CONTENT[offset : offset + size] if opcode == _READ else struct.pack("=I4x", size)
        if opcode == _STATFS:
            return struct.pack("=5Q3I28x", *[1 << 20] * 5, 4096, 255, 4096)
        if opcode in (_FLUSH, _RELEASE, _READDIR, _RELEASEDIR):
            return b""
        return errno.ENOSYS


def _attributes(node):
    mode = stat.S_IFDIR | 0o777 if node == _ROOT else stat.S_IFREG | 0o666
    return struct.pack("=QQ44xII20x", node, len(CONTENT), mode, 1)
