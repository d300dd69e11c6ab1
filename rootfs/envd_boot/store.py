"""Saved machines, in a state directory that several commands may use at once.

    api-key
    sandboxes/ID/N/   a paused sandbox; the highest N counts, so a new one replaces it in one step
    snapshots/ID/N/   the same, for a snapshot
    disks/KEY         a copy of a baked disk, so that baking it again harms nothing
    work/NAME/        one command's running machines and unfinished saves, locked while it lives

A saved machine has record.json, memory (QEMU's migration stream), and disk.qcow2, which holds its
changes to base.ext4. That is a hard link into disks/, so the filesystem counts its users. A machine
is written under work/, flushed, and then renamed, so it is either whole or absent.
"""

import contextlib
import dataclasses
import fcntl
import json
import os
import re
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from . import qemu
from .messages import RequestError

FORMAT = 1  # Raise it for any change that an earlier release would misread.
RECORD, MEMORY, DISK, BASE = "record.json", "memory", "disk.qcow2", "base.ext4"


@dataclass
class Record:
    """What is known of a sandbox, a snapshot or a template. Times are Unix seconds."""

    id: str
    template: str
    token: str
    cpus: int
    memory_mib: int
    disk_mib: int
    accelerator: str
    started_at: float
    ends_at: float | None = None
    daemon_version: str = ""
    metadata: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    allows_network: bool = True
    pauses_on_timeout: bool = False
    name: str = ""  # A snapshot's, if it was given one.
    source: str = ""  # The sandbox that a snapshot was taken of.


@dataclass(frozen=True)
class Saved:
    record: Record
    directory: Path


def default_directory() -> Path:
    setting = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (setting if setting.is_absolute() else Path.home() / ".local/state") / "envd"


def new_id() -> str:
    """It is all that guards a sandbox's ports, so it cannot be guessed."""
    return "i" + secrets.token_hex(10)


def run(*command: str | Path) -> None:
    tied = qemu.dying_with_this_thread([*map(str, command)])
    result = subprocess.run(tied, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        raise OSError(result.stderr.strip() or f"{command[0]} ended with {result.returncode}")


def copy_disk(source: Path, destination: Path) -> None:
    """From one machine's directory to another's."""
    os.link(source / BASE, destination / BASE)
    run("cp", "--reflink=auto", source / DISK, destination / DISK)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _locked(directory: Path, flags: int = fcntl.LOCK_NB) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)


class Shelf:
    """The paused sandboxes, or the snapshots. Lock an id before changing it."""

    def __init__(self, directory: Path, work: Path) -> None:
        directory.mkdir(exist_ok=True)
        self._directory = directory
        self._work = work
        for saved_id in os.listdir(directory):  # Locks that a killed command left.
            if not self.has(saved_id):
                with contextlib.suppress(OSError, RequestError), self.locked(saved_id):
                    pass

    def find(self, saved_id: str) -> Saved | None:
        """Raises RequestError for one that exists and cannot be read."""
        if not (versions := self._versions(saved_id)):
            return None
        try:
            fields = dict(json.loads((versions[-1] / RECORD).read_bytes()))
            if (found := fields.pop("format", None)) != FORMAT:
                raise ValueError(f"it has format {found}, and this release reads {FORMAT}")
            return Saved(Record(**fields), versions[-1])
        except (OSError, TypeError, ValueError) as error:
            message = f"cannot read {saved_id}, which is kept in {versions[-1]}: {error}"
            raise RequestError(500, message) from None

    def survey(self) -> tuple[list[Saved], list[RequestError]]:
        """Those that can be read, and what is wrong with the others."""
        found, faults = [], []
        for saved_id in os.listdir(self._directory):
            try:
                if saved := self.find(saved_id):
                    found.append(saved)
            except RequestError as fault:
                faults.append(fault)
        return found, faults

    def has(self, saved_id: str) -> bool:
        return bool(self._versions(saved_id))

    @contextlib.contextmanager
    def locked(self, saved_id: str) -> Iterator[None]:
        home = self._directory / saved_id
        home.mkdir(exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(_locked(home))
            except BlockingIOError:
                raise RequestError(423, f"{saved_id} is in use by another envd-boot") from None
            try:
                yield
            finally:
                with contextlib.suppress(OSError):
                    home.rmdir()  # Only if nothing was saved in it.

    def put(self, saved: Saved) -> None:
        """Takes a directory from under work/."""
        fields = {"format": FORMAT, **dataclasses.asdict(saved.record)}
        (saved.directory / RECORD).write_text(json.dumps(fields, indent=2) + "\n")
        for path in [*saved.directory.iterdir(), saved.directory]:
            _flush(path)
        home, earlier = self._directory / saved.record.id, self._versions(saved.record.id)
        saved.directory.rename(home / str(int(earlier[-1].name) + 1 if earlier else 1))
        _flush(home)
        _flush(self._directory)
        self._discard(earlier)

    def remove(self, saved_id: str) -> None:
        self._discard(self._versions(saved_id))

    def _versions(self, saved_id: str) -> list[Path]:
        """Oldest first. The id is a client's text."""
        if not re.fullmatch("[a-z0-9]{1,64}", saved_id):
            return []
        entries = (self._directory / saved_id).glob("*")
        return sorted(
            (each for each in entries if each.name.isdecimal()), key=lambda each: int(each.name)
        )

    def _discard(self, directories: list[Path]) -> None:
        for directory in directories:
            shutil.rmtree(directory.rename(self._work / secrets.token_hex(8)))


class Store:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.directory.chmod(0o700)
        self._stack = contextlib.ExitStack()
        with _locked(self.directory, flags=0):
            for name in "disks", "work":
                (self.directory / name).mkdir(exist_ok=True)
            for left_over in (self.directory / "work").iterdir():
                with contextlib.suppress(BlockingIOError, FileNotFoundError), _locked(left_over):
                    shutil.rmtree(left_over)
            self._work = Path(tempfile.mkdtemp(dir=self.directory / "work"))
            self._stack.enter_context(_locked(self._work))
            self.api_key = self._read_or_make_key()
        self.sandboxes = Shelf(self.directory / "sandboxes", self._work)
        self.snapshots = Shelf(self.directory / "snapshots", self._work)

    def new_directory(self) -> Path:
        """Its name shows in QEMU's command line, to every user, so it is not an id."""
        return Path(tempfile.mkdtemp(dir=self._work))

    def import_disk(self, baked: Path, destination: Path) -> None:
        """Gives a machine's directory a disk that has no changes yet."""
        status = baked.stat()
        key = f"{status.st_dev}-{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"
        shared, base = self.directory / "disks" / key, destination / BASE
        try:
            os.link(shared, base)
        except FileNotFoundError:
            run("cp", "--reflink=auto", "--sparse=auto", baked.absolute(), base)
            _flush(base)
            with contextlib.suppress(FileExistsError):
                os.link(base, shared)
        run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", BASE, destination / DISK)

    def remove_unused_disks(self) -> None:
        for disk in (self.directory / "disks").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if disk.stat().st_nlink == 1:
                    disk.unlink()

    def close(self) -> None:
        shutil.rmtree(self._work, ignore_errors=True)
        self._stack.close()

    def _read_or_make_key(self) -> str:
        file = self.directory / "api-key"
        if not (file.exists() and file.read_text("utf-8-sig").strip()):
            (self._work / "key").write_text(f"e2b_{secrets.token_hex(20)}\n")
            (self._work / "key").rename(file)
        return file.read_text("utf-8-sig").strip()
