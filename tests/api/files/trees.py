"""Trees and archives for the tests of unpacking, and a way to tell whether two trees match."""

import io
import os
import random
import tarfile

from api.files.helpers import MIB

LONG = "/".join(["d" * 60] * 2)


def describe(sandbox, top, times="%Ts"):
    """All that an archive keeps of a tree, but for owners and metadata."""
    listing = f"find . -mindepth 1 -printf '%p %y %m %n %l {times}\\n' | sort"
    sums = "find . -type f -exec md5sum {} + | sort"
    return sandbox.sh(f"cd {top} && {listing} && {sums}").splitlines()


def make_sample(sandbox, top, long_names=True):
    """Without long names it fits a ustar archive, though only with the help of the prefix field."""
    for size in 0, 1, 511, 512, 513, MIB + 1:
        sandbox.write(f"{top}/sizes/{size}", random.Random(size).randbytes(size))
    sandbox.write(f"{top}/bin/run", "#!/bin/sh\n", mode=0o755)
    sandbox.write(f"{top}/private/key", "secret", mode=0o600)
    sandbox.write(f"{top}/sealed/inner/file", "read-only", mode=0o444)
    sandbox.write(f"{top}/{LONG}/é ü", "deep")
    if long_names:
        sandbox.write(f"{top}/{LONG}/{LONG}/{'n' * 255}", "deeper")
        sandbox.call(os.symlink, "t" * 300, f"{top}/long-link")
    sandbox.sh(f"""set -e; cd {top}
        mkdir empty; mkfifo -m 640 pipe; ln bin/run hard
        ln -s ../sizes/1 bin/link; ln -s /none dead
        chmod 700 private; chmod 555 sealed sealed/inner; chmod 1777 empty
        find . -exec touch -h -d @1500000000.123456789 {{}} +; touch -d @1600000000 bin""")


def member(name, content=b"", kind=tarfile.REGTYPE, **fields):
    info = tarfile.TarInfo(name)
    info.type, info.size = kind, len(content)
    for field, value in {"mode": 0o755 if info.isdir() else 0o644, **fields}.items():
        setattr(info, field, value)
    return info, content


def directory(name, **fields):
    return member(name, kind=tarfile.DIRTYPE, **fields)


def symlink(name, target):
    return member(name, kind=tarfile.SYMTYPE, linkname=target)


def hard_link(name, target):
    return member(name, kind=tarfile.LNKTYPE, linkname=target)


def archive(*members, form=tarfile.PAX_FORMAT):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=form) as opened:
        for info, content in members:
            opened.addfile(info, io.BytesIO(content))
    return output.getvalue()


def make_repository(sandbox, top):
    """A git repository of some thousands of real files: the machine's headers and scripts."""
    sandbox.sh(f"""set -e; mkdir -p {top}; cd {top}
        cp -r /usr/include/linux /usr/lib/python3.*/encodings /usr/share/git-core .
        cp -r /usr/include/*-linux-gnu include; ln -s linux/fs.h fs.h
        git init -q; git add .; git -c user.name=u -c user.email=u@example.com commit -qm first""")
    assert int(sandbox.sh(f"find {top} -type f | wc -l")) > 2000
