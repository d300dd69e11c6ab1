"""libinotifytools, as a second opinion on what happens in a tree."""

import ctypes
import os
import tempfile

_KINDS = {
    0x2: "WRITE",
    0x4: "CHMOD",
    0x40: "RENAME",
    0x80: "CREATE",
    0x100: "CREATE",
    0x200: "REMOVE",
}
_MASK = sum(_KINDS)
_TIMEOUT_SECONDS = 20


class _Event(ctypes.Structure):
    _fields_ = (
        ("wd", ctypes.c_int),
        ("mask", ctypes.c_uint32),
        ("cookie", ctypes.c_uint32),
        ("len", ctypes.c_uint32),
    )


_library = ctypes.CDLL("libinotifytools.so.0")
_library.inotifytools_next_event.restype = ctypes.POINTER(_Event)
_library.inotifytools_next_event.argtypes = [ctypes.c_long]
_library.inotifytools_filename_from_wd.restype = ctypes.c_char_p


def observe(root, action):
    """Runs action, and returns the (kind, name) of each event in the tree as it was before."""
    assert _library.inotifytools_initialize()
    try:
        with tempfile.TemporaryDirectory(dir="/tmp") as bell:
            assert _library.inotifytools_watch_recursively(root.encode(), _MASK)
            assert _library.inotifytools_watch_file(bell.encode(), 0x100)
            action()
            os.mknod(f"{bell}/ring")
            return _events_until(f"{bell}/ring", root)
    finally:
        _library.inotifytools_cleanup()


def _events_until(last_path, root):
    events = []
    while True:
        event = _library.inotifytools_next_event(_TIMEOUT_SECONDS).contents
        if event.len == 0:  # About a directory itself, which its parent reports too.
            continue
        name = ctypes.string_at(ctypes.addressof(event) + ctypes.sizeof(event))
        path = os.path.join(_library.inotifytools_filename_from_wd(event.wd), name).decode()
        if path == last_path:
            return events
        events.append((_KINDS[event.mask & _MASK], os.path.relpath(path, root)))
