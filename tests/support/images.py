"""Root filesystems, tars and container images for the tests of rootfs/bake."""

import io
import os
import subprocess
import tarfile

# The header of a program for amd64.
BINARY = b"\x7fELF".ljust(18, b"\0") + b"\x3e\0 a stand-in for the daemon"


def populate(directory, files):
    """A content of "-> target" makes a symbolic link."""
    for name, content in files.items():
        file = directory / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if content.startswith("-> "):
            file.symlink_to(content[3:])
        else:
            file.write_text(content)


def survey(directory):
    """Any change to a file changes its ctime."""
    return {file: file.lstat().st_ctime_ns for file in [directory, *directory.rglob("*")]}


def write_tar(file, *members):
    """Each member is a dict of TarInfo's attributes, and perhaps content."""
    with tarfile.open(file, "w") as tar:
        for attributes in members:
            member = tarfile.TarInfo()
            content = attributes.pop("content", b"")
            for name, value in {"size": len(content), **attributes}.items():
                setattr(member, name, value)
            tar.addfile(member, io.BytesIO(content))
    return file


def umoci(*arguments):
    subprocess.run(["umoci", *arguments], check=True)


def write_layout(image, layers, *settings):
    """Has umoci make an image, named as DIRECTORY:TAG, from tars and options of umoci config."""
    directory = str(image).rpartition(":")[0]
    if not os.path.exists(directory):
        umoci("init", "--layout", directory)
    umoci("new", "--image", image)
    for layer in layers:
        umoci("raw", "add-layer", "--image", image, layer)
    umoci("config", "--image", image, *settings)
    return image
