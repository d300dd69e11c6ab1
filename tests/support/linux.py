"""The namespace and mount calls that Python's library lacks. They act on the calling thread."""

import ctypes
import os
import threading

CLONE_FS = 0x00000200
CLONE_NEWNS = 0x00020000
CLONE_NEWUTS = 0x04000000
CLONE_NEWIPC = 0x08000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000

MS_RDONLY = 0x1
MS_REMOUNT = 0x20
MS_BIND = 0x1000
MS_REC = 0x4000
MS_PRIVATE = 0x40000
MNT_DETACH = 0x2

CAP_SYS_MODULE = 16
CAP_SYS_RAWIO = 17
CAP_SYS_BOOT = 22
CAP_SYS_TIME = 25
PR_CAPBSET_DROP = 24

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name, *arguments):
    converted = [
        os.fsencode(each) if isinstance(each, str | os.PathLike) else ctypes.c_ulong(each)
        for each in arguments
    ]
    if getattr(_libc, name)(*converted) != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}{arguments}: {os.strerror(number)}")


def unshare(flags):
    _call("unshare", flags)


def setns(descriptor, flags=0):
    _call("setns", descriptor, flags)


def join(pid, namespaces):
    """Enters those of a process's namespaces that the CLONE_NEW flags select."""
    descriptor = os.pidfd_open(pid)
    try:
        setns(descriptor, namespaces)
    finally:
        os.close(descriptor)


def mount(source, target, kind="", flags=0, options=""):
    _call("mount", source, target, kind, flags, options)


def bind(source, target, writable):
    mount(source, target, flags=MS_BIND)
    mount("", target, flags=MS_BIND | MS_REMOUNT | (0 if writable else MS_RDONLY))


def pivot_root(new_root):
    """Makes new_root the root, and leaves no way back to the old one."""
    os.chdir(new_root)
    _call("pivot_root", ".", ".")
    _call("umount2", ".", MNT_DETACH)
    os.chdir("/")


def drop_capability(capability):
    """Takes a capability from every program that this thread goes on to start."""
    _call("prctl", PR_CAPBSET_DROP, capability, 0, 0, 0)


def in_own_thread(function):
    """Returns function(), called on a thread whose namespaces and root it is free to change."""
    outcome = {}

    def main():
        try:
            unshare(CLONE_FS)
            outcome["value"] = function()
        except BaseException as error:
            outcome["error"] = error

    thread = threading.Thread(target=main, daemon=True)
    thread.start()
    thread.join()
    if "error" in outcome:
        raise outcome["error"]
    return outcome["value"]
