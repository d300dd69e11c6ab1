"""Builds a root filesystem that has the machine's programs and can change nothing of the machine's.

The root is a tmpfs. The directories that hold programs are overlays whose changes stay in memory.
Only /home is on disk, in a directory of its own.
"""

import os
import shutil
import stat
from pathlib import Path

from . import linux, paths

USER_ID = 1000
SUPPLEMENTARY_GROUP_ID = 2000
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_BORROWED = ["usr", "etc", "opt", "bin", "sbin", "lib", "lib64"]
_DIRECTORIES = ["dev", "home", "mnt", "proc", "root", "run", "sys", "tmp", "var/log", "var/tmp"]
_DEVICES = {
    "null": (1, 3),
    "zero": (1, 5),
    "full": (1, 7),
    "random": (1, 8),
    "urandom": (1, 9),
    "tty": (5, 0),
    "fuse": (10, 229),
}
_LINKS = {
    "dev/fd": "../proc/self/fd",
    "dev/stdin": "../proc/self/fd/0",
    "dev/stdout": "../proc/self/fd/1",
    "dev/stderr": "../proc/self/fd/2",
    "dev/ptmx": "pts/ptmx",
}
_ETC = {
    "passwd": (
        "root:x:0:0::/root:/bin/bash\n"
        f"user:x:{USER_ID}:{USER_ID}::/home/user:/bin/bash\n"
        "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n"
    ),
    "group": (
        "root:x:0:\n"
        "tty:x:5:\n"
        f"user:x:{USER_ID}:\n"
        f"developers:x:{SUPPLEMENTARY_GROUP_ID}:user\n"
        "nogroup:x:65534:\n"
    ),
    "shadow": "root:*:::::::\nuser:*:::::::\nnobody:*:::::::\n",
    "sudoers": f'Defaults secure_path="{PATH}"\nroot, user ALL=(ALL:ALL) NOPASSWD: ALL\n',
    "hostname": "sandbox\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "resolv.conf": "",
}


def enter(scratch):
    """Builds the root in this thread's new mount namespace, and moves the thread into it."""
    os.umask(0o022)
    linux.mount("", "/", flags=linux.MS_REC | linux.MS_PRIVATE)
    root = _tmpfs(scratch / "root", "755")
    for name in _DIRECTORIES:
        (root / name).mkdir(parents=True)
    _borrow_programs(root, _tmpfs(scratch / "layers", "755"))
    _borrow_node(root)
    _share_coverage_counters(root)
    _write_etc(root)
    _make_home(root, scratch / "home")
    (root / "var/tmp").chmod(0o1777)
    (root / "root").chmod(0o700)
    (root / "var/run").symlink_to("../run")
    mount_system_directories(root)
    linux.pivot_root(root)


def mount_system_directories(root):
    """/dev, /run, /tmp and /sys."""
    _make_devices(root)
    _tmpfs(root / "run", "755")
    _tmpfs(root / "tmp", "1777")
    linux.mount("sysfs", root / "sys", "sysfs", linux.MS_RDONLY)
    for name, target in _LINKS.items():
        (root / name).symlink_to(target)


def protect_proc():
    """Makes the machine-wide settings in /proc read-only."""
    for name in ["sys", "sysrq-trigger", "irq", "bus"]:
        if os.path.exists(f"/proc/{name}"):
            linux.bind(f"/proc/{name}", f"/proc/{name}", writable=False)
    linux.bind("/proc/sys/net", "/proc/sys/net", writable=True)


def _tmpfs(directory, mode):
    directory.mkdir(exist_ok=True)
    linux.mount("tmpfs", directory, "tmpfs", options=f"mode={mode}")
    return directory


def _borrow_programs(root, layers):
    for name in _BORROWED:
        original = Path("/", name)
        if original.is_symlink():
            (root / name).symlink_to(original.readlink())
        elif original.is_dir():
            upper, work = layers / name, layers / f"{name}.work"
            for directory in upper, work, root / name:
                directory.mkdir()
            options = f"lowerdir={original},upperdir={upper},workdir={work}"
            linux.mount("overlay", root / name, "overlay", options=options)


def _borrow_node(root):
    """Lends the clients' Node to a machine that has none of its own."""
    if shutil.which("node", path=PATH) or not paths.NODE.exists():
        return
    prefix = root / "var/lib/node"
    prefix.mkdir(parents=True)
    linux.bind(paths.NODE.resolve().parents[1], prefix, writable=False)
    (root / "usr/bin/node").symlink_to("/var/lib/node/bin/node")


def _share_coverage_counters(root):
    """During make coverage, a daemon adds to the machine's counters as it exits."""
    if directory := os.environ.get("ENVD_COVERAGE"):
        inside = root / directory.lstrip("/")
        inside.mkdir(parents=True)
        linux.bind(directory, inside, writable=True)


def _write_etc(root):
    for name, text in _ETC.items():
        file = root / "etc" / name
        file.unlink(missing_ok=True)  # It may be a link that leads back to the machine.
        file.write_text(text)
    (root / "etc/sudoers").chmod(0o440)


def _make_home(root, on_disk):
    (on_disk / "user").mkdir(parents=True)
    os.chown(on_disk / "user", USER_ID, USER_ID)
    linux.bind(on_disk, root / "home", writable=True)


def _make_devices(root):
    dev = _tmpfs(root / "dev", "755")
    for name, numbers in _DEVICES.items():
        os.mknod(dev / name, stat.S_IFCHR, os.makedev(*numbers))
        (dev / name).chmod(0o666)
    _tmpfs(dev / "shm", "1777")
    (dev / "pts").mkdir()
    linux.mount("devpts", dev / "pts", "devpts", options="ptmxmode=666,mode=620,gid=5")
