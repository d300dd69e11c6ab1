"""A template is a baked disk that was booted once and saved, to be restored for each sandbox."""

import time
from pathlib import Path

from .guest import Guest
from .store import Record, Saved, Store

SETTLE_SECONDS = 60
SAMPLE_SECONDS = 0.4
IDLE_PERCENT = 25  # Of one CPU.


def describe(disk: Path, cpus: int, memory_mib: int, accelerator: str) -> Record:
    status = disk.stat()
    return Record(
        id=disk.stem,
        template=disk.stem,
        token="",  # So that each sandbox can be given its own by /init, which is quick.
        cpus=cpus,
        memory_mib=memory_mib,
        disk_mib=status.st_size >> 20,
        accelerator=accelerator,
        started_at=status.st_mtime,
    )


def prepare(store: Store, guest: Guest, disk: Path, init: str) -> Saved:
    """It lasts as long as the command. The caller closes the guest."""
    store.import_disk(disk, guest.directory)
    guest.boot(init)
    saved = Saved(guest.record, store.new_directory())
    with guest.showing_console():
        guest.preload("/bin/bash")  # Every sandbox's first command needs it.
        _wait_for_services(guest)
        guest.save(saved.directory)
    return saved


def _wait_for_services(guest: Guest) -> None:
    """Nothing says when a service is ready, so this waits until the guest has become idle."""
    deadline = time.monotonic() + SETTLE_SECONDS
    guest.metrics()  # Each answer covers the time since the last.
    idle_samples = 0
    while idle_samples < 2 and time.monotonic() < deadline:
        time.sleep(SAMPLE_SECONDS)
        is_idle = guest.metrics()["cpu_used_pct"] * guest.record.cpus < IDLE_PERCENT
        idle_samples = idle_samples + 1 if is_idle else 0
