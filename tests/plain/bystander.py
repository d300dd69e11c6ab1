"""What a program in the sandbox sees of changes to a directory."""

import ctypes
import os
import struct

_EVENTS = {
    0x2: "MODIFY",
    0x4: "ATTRIB",
    0x8: "CLOSE_WRITE",
    0x40: "MOVED_FROM",
    0x80: "MOVED_TO",
    0x100: "CREATE",
    0x200: "DELETE",
    0x400: "DELETE_SELF",
    0x800: "MOVE_SELF",
}
_HEAD = struct.Struct("iIII")
_libc = ctypes.CDLL(None, use_errno=True)


class Bystander:
    """Watches every directory and file below the top, and holds each regular file open."""

    def __init__(self, sandbox, top):
        self._sandbox, self._top = sandbox, top
        self._inotify = _libc.inotify_init1(os.O_NONBLOCK)
        self._watched, self._held, self._inodes = {}, {}, {}
        for line in sandbox.sh(f"cd {top}; find . -type d,f -printf '%y %i %p\\n'").splitlines():
            kind, inode, name = line.split(" ", 2)
            path = sandbox.path(f"{top}/{name}")
            number = _libc.inotify_add_watch(self._inotify, bytes(path), sum(_EVENTS))
            assert number >= 0
            self._watched[number] = name
            if kind == "f":
                self._held[name] = os.open(path, os.O_RDONLY)
                self._inodes[inode] = min(name, self._inodes.get(inode, name))

    def events(self):
        """The kinds of event that each name has had, in the order of their first coming."""
        data, seen = b"", {}
        while True:
            try:
                data += os.read(self._inotify, 1 << 16)
            except BlockingIOError:
                break
        while data:
            number, mask, _, length = _HEAD.unpack_from(data)
            name = data[_HEAD.size : _HEAD.size + length].rstrip(b"\0").decode()
            data = data[_HEAD.size + length :]
            kinds = seen.setdefault(os.path.join(self._watched[number], name), [])
            kinds += [kind for bit, kind in _EVENTS.items() if mask & bit and kind not in kinds]
        return {name: kinds for name, kinds in seen.items() if kinds}

    def tree(self):
        """Each name's type, owner, mode, links and content, and which old inode it has."""
        listing = "find . -printf '%i %p %y %u:%g %m %n %l\\n'"
        lines = self._sandbox.sh(f"cd {self._top}; {listing}").splitlines()
        pairs = (line.split(" ", 1) for line in lines)
        sums = self._sandbox.sh(f"cd {self._top}; find . -type f -exec md5sum {{}} +")
        return sorted(
            [f"{rest} was {self._inodes.get(inode)}" for inode, rest in pairs] + sums.splitlines()
        )

    def through_descriptors(self):
        return {name: hash(os.pread(fd, 1 << 24, 0)) for name, fd in self._held.items()}

    def close(self):
        for fd in self._inotify, *self._held.values():
            os.close(fd)
