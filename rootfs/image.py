"""A root filesystem in a directory, seen as its own processes will see it."""

import errno
import os
import shutil
import stat
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import IO

MAX_LINKS = 40
WHITEOUT = ".wh."
OPAQUE_WHITEOUT = ".wh..wh..opq"
XATTR_HEADER = "SCHILY.xattr."
XATTR_NAMESPACES = ("security.", "system.", "trusted.", "user.")
NODE_TYPES = {
    tarfile.CHRTYPE: stat.S_IFCHR,
    tarfile.BLKTYPE: stat.S_IFBLK,
    tarfile.FIFOTYPE: stat.S_IFIFO,
}


class ImageError(Exception):
    pass


def run(command: list[str | Path], output: IO[bytes] | None = None) -> None:
    """Runs one of the machine's programs. If it fails, what it printed is the error."""
    path = {"PATH": os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"}
    result = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, env=os.environ | path)
    if result.returncode != 0:
        raise ImageError(f"{command[0]} failed: {result.stderr.decode(errors='replace').strip()}")


class Image:
    """Paths are the image's own. Its links resolve inside it, and nothing is written needlessly.

    Nothing else may change the directory meanwhile.
    """

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.changes: list[str] = []
        self.lost_attributes: set[str] = set()

    def locate(self, path: str, follow: bool = True) -> Path:
        """The machine's name for a path, with no link in it but, unless followed, the last part."""
        pending = [part for part in reversed(path.split("/")) if part not in ("", ".")]
        found = self.root
        links = 0
        while pending:
            part = pending.pop()
            if part == "..":
                found = found if found == self.root else found.parent
            elif (found / part).is_symlink() and (pending or follow):
                links += 1
                if links > MAX_LINKS:
                    raise ImageError(f"{path} in the image is a loop of symbolic links")
                target = os.readlink(found / part)
                pending += reversed(target.split("/"))
                found = self.root if target.startswith("/") else found
            else:
                found /= part
        return found

    def exists(self, path: str, follow: bool = True) -> bool:
        return os.path.lexists(self.locate(path, follow))

    def read(self, path: str) -> bytes:
        """A missing file reads as empty."""
        file = self.locate(path)
        if not file.exists():
            return b""
        if not file.is_file():  # A device node would be the machine's device.
            raise ImageError(f"{path} in the image is not a regular file")
        return file.read_bytes()

    def write(self, path: str, content: bytes, mode: int) -> None:
        """Puts a file of root's at the path, in place of any link."""
        file = self.locate(path, follow=False)
        if (
            os.path.lexists(file)
            and file.lstat().st_mode == stat.S_IFREG | mode
            and file.read_bytes() == content
        ):
            return
        self._replace(file, content, mode, (0, 0))
        self.changes.append(f"wrote {path}")

    def append_line(self, path: str, line: str) -> None:
        """Extends the file that the path leads to, which keeps its owner and mode."""
        old = self.read(path)
        if old and not old.endswith(b"\n"):
            old += b"\n"
        file = self.locate(path)
        mode, owner = 0o644, (0, 0)
        if file.exists():
            status = file.stat()
            mode, owner = stat.S_IMODE(status.st_mode), (status.st_uid, status.st_gid)
        self._replace(file, old + os.fsencode(line) + b"\n", mode, owner)
        self.changes.append(f"wrote {path}")

    def link(self, path: str, target: str) -> None:
        link = self.locate(path, follow=False)
        if link.is_symlink() and os.readlink(link) == target:
            return
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        self.changes.append(f"wrote {path}")

    def make_directory(self, path: str, mode: int = 0o755, owner: tuple[int, int] = (0, 0)) -> None:
        """One that exists is left as it is."""
        directory = self.locate(path)
        if directory.is_dir():
            return
        directory.mkdir(parents=True)
        os.chown(directory, *owner)
        directory.chmod(mode)
        self.changes.append(f"wrote {path}")

    def remove(self, path: str) -> None:
        if self.exists(path, follow=False):
            self._remove(self.locate(path, follow=False))
            self.changes.append(f"removed {path}")

    def unpack(self, archive: Path) -> None:
        """Unlike tar, resolves the archive's links inside the image."""
        with tarfile.open(archive) as tar:
            self._extract(tar, tar.getmembers(), follow=True)

    def apply_layer(self, layer: Path) -> None:
        """A whiteout hides only what lower layers made, wherever it stands, so those go first."""
        with tarfile.open(layer, "r:") as tar:
            members = tar.getmembers()
            whiteouts = [each for each in members if f"/{WHITEOUT}" in f"/{each.name}"]
            # Where a directory replaces a link, its whiteouts must not go through the link.
            for member in members:
                file = self.locate(member.name, follow=False)
                if member.isdir() and not _is_directory(file):
                    self._remove(file)
            for member in whiteouts:
                self._white_out(member.name)
            hidden = set(whiteouts)
            self._extract(tar, [each for each in members if each not in hidden], follow=False)

    def _white_out(self, path: str) -> None:
        parent, _, name = path.rpartition("/")
        directory, target = self.locate(parent), name.removeprefix(WHITEOUT)
        if target in ("", ".", ".."):
            raise ImageError(f"the whiteout {path} names no file")
        if name == OPAQUE_WHITEOUT and directory.is_dir():
            for file in list(directory.iterdir()):
                self._remove(file)
        elif name != target:
            self._remove(directory / target)

    def _extract(self, tar: tarfile.TarFile, members: list[tarfile.TarInfo], follow: bool) -> None:
        """A directory's entry either follows a link that has its name, or replaces it."""
        for member in members:
            file = self.locate(member.name, follow=follow and member.isdir())
            if not (member.isdir() and _is_directory(file)):
                self._remove(file)
                file.parent.mkdir(parents=True, exist_ok=True)
                self._create(file, member, tar)
        # Each is found afresh: a later entry may have put a link in its path.
        for member in members:
            if member.isdir() and _is_directory(file := self.locate(member.name, follow)):
                self._set_attributes(file, member)

    def _create(self, file: Path, member: tarfile.TarInfo, tar: tarfile.TarFile) -> None:
        if member.isdir():
            file.mkdir()
            return
        if member.islnk():
            os.link(self.locate(member.linkname, follow=False), file, follow_symlinks=False)
            return
        if member.issym():
            file.symlink_to(member.linkname)
        elif member.type in NODE_TYPES:
            os.mknod(file, NODE_TYPES[member.type], os.makedev(member.devmajor, member.devminor))
        elif content := tar.extractfile(member):
            with file.open("xb") as copy:
                shutil.copyfileobj(content, copy)
        self._set_attributes(file, member)

    def _set_attributes(self, file: Path, member: tarfile.TarInfo) -> None:
        # The owner first, since changing it clears set-id bits and capabilities.
        os.chown(file, member.uid, member.gid, follow_symlinks=False)
        if not member.issym():
            file.chmod(member.mode)
        for header, value in member.pax_headers.items():
            name = header.removeprefix(XATTR_HEADER)
            if name != header and not _set_xattr(file, name, value):
                self.lost_attributes.add(name)
        os.utime(file, (member.mtime, member.mtime), follow_symlinks=False)

    def _remove(self, file: Path) -> None:
        if file == self.root:
            raise ImageError("the tar would replace the root directory itself")
        if _is_directory(file):
            shutil.rmtree(file)
        elif os.path.lexists(file):
            file.unlink()

    @staticmethod
    def _replace(file: Path, content: bytes, mode: int, owner: tuple[int, int]) -> None:
        """Never in place: the file may have another hard link, outside the image."""
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
            new = Path(scratch, file.name)
            new.write_bytes(content)
            os.chown(new, *owner)
            new.chmod(mode)
            new.replace(file)


def _is_directory(file: Path) -> bool:
    return not file.is_symlink() and file.is_dir()


def _set_xattr(file: Path, name: str, value: str) -> bool:
    """False if the file cannot have such an attribute, as with those of macOS."""
    if not name.startswith(XATTR_NAMESPACES):  # fakeroot would take any name.
        return False
    try:
        os.setxattr(file, name, value.encode(errors="surrogateescape"), follow_symlinks=False)
    except OSError as error:
        # Links and devices have no user attributes.
        if error.errno == errno.ENOTSUP or (
            error.errno == errno.EPERM and name.startswith("user.")
        ):
            return False
        raise
    return True
