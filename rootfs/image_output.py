"""A root filesystem written out as a tar, or as an ext4 disk."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import progress
from image import Image, ImageError, run

BLOCK = 4096
INODE = 256
SPARE_BYTES = 256 << 20
BYTES_PER_SPARE_INODE = 8192


def write_tar(image: Image, output: Path) -> None:
    options = ["--sort=name", "--numeric-owner", "--xattrs", "--xattrs-include=*"]
    options += ["--pax-option=exthdr.name=%d/PaxHeaders/%f,delete=atime,delete=ctime,delete=mtime"]
    with _writing(output) as new:
        run(["tar", "-caf", new, *options, "-C", image.root, "."])


def write_ext4(image: Image, output: Path, size: int | None) -> None:
    with _writing(output) as new:
        sizes = _file_sizes(image.root)
        if size is None:
            used = sum(INODE + (each + BLOCK - 1) // BLOCK * BLOCK for each in sizes)
            size = used * 5 // 4 + SPARE_BYTES
        inodes = len(sizes) + size // BYTES_PER_SPARE_INODE
        options = ["-q", "-t", "ext4", "-T", "default", "-m", "0", "-N", str(inodes)]
        new.touch()
        try:
            run(["mke2fs", *options, "-d", image.root, new, f"{size // BLOCK * BLOCK >> 10}K"])
        except ImageError as error:
            if "Could not allocate" not in str(error):
                raise
            raise ImageError("the files do not fit on the disk: give a larger --size") from None


@contextlib.contextmanager
def _writing(output: Path) -> Iterator[Path]:
    """A file that becomes the output once it is whole."""
    with (
        progress.step(f"writing {output}"),
        tempfile.TemporaryDirectory(dir=output.parent.absolute()) as scratch,
    ):
        yield Path(scratch, output.name)
        Path(scratch, output.name).replace(output)


def _file_sizes(root: Path) -> list[int]:
    """One for each inode. du would tell what they take here, which may be compressed."""
    sizes = {}
    for directory, directories, files in os.walk(root):
        for name in directories + files:
            status = os.lstat(os.path.join(directory, name))
            sizes[status.st_dev, status.st_ino] = status.st_size
    return list(sizes.values())
