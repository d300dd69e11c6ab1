"""The life cycle. A running sandbox is a Guest, and a paused one is only its files in the store.

Operations on one sandbox take turns, and its traffic waits for them. One that has been resumed
keeps its files until it is paused again or killed, so a crash takes it back to its last pause.
"""

import asyncio
import contextlib
import dataclasses
import secrets
import shutil
import time
import weakref
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

from .guest import Guest
from .messages import RequestError, say
from .store import Record, Saved, Shelf, Store, new_id

DEFAULT_TEMPLATE = "base"  # What the SDKs ask for unless told.
METRICS_SECONDS = 5
METRICS_KEPT = 720
PAUSE_RETRY_SECONDS = 60

# The API's names for the daemon's figures.
METRICS = {
    "cpuCount": "cpu_count",
    "cpuUsedPct": "cpu_used_pct",
    "memUsed": "mem_used",
    "memTotal": "mem_total",
    "memCache": "mem_cache",
    "diskUsed": "disk_used",
    "diskTotal": "disk_total",
}


@dataclass(frozen=True)
class Settings:
    accelerator: str
    has_network: bool
    max_sandboxes: int
    max_memory_mib: int


@dataclass(frozen=True)
class Wish:
    """What create was asked for."""

    timeout: float | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    allows_network: bool = True
    pauses_on_timeout: bool = False
    idempotency_key: str = ""


class Sandbox:
    """One that has a machine."""

    def __init__(self, guest: Guest) -> None:
        self.guest = guest
        self.record = guest.record
        self.metrics: dict[int, dict[str, float]] = {}  # By Unix second.
        self.timer: asyncio.TimerHandle | None = None
        self.resources = contextlib.ExitStack()
        self.idempotency_key = ""


class Sandboxes:
    def __init__(self, store: Store, templates: list[Saved], settings: Settings) -> None:
        self.templates = {each.record.id: each for each in templates}
        self.settings = settings
        self.running: dict[str, Sandbox] = {}
        self._store = store
        self._machines: set[Sandbox] = set()  # Those that are still starting, too.
        self._spare: Sandbox | None = None
        self._turns = weakref.WeakValueDictionary[str, asyncio.Lock]()
        self._tasks: set[asyncio.Task[None]] = set()

    # Looking up

    def records(self) -> list[Record]:
        paused = {each.record.id: each.record for each in self._store.sandboxes.survey()[0]}
        return [*(paused | {key: each.record for key, each in self.running.items()}).values()]

    def record(self, sandbox_id: str) -> Record:
        return (self.running.get(sandbox_id) or self._paused(sandbox_id)).record

    def snapshots(self) -> list[Saved]:
        return self._store.snapshots.survey()[0]

    def template_id(self, name: str) -> str:
        baked = self._baked(name)
        return baked.record.id if baked else self._snapshot_id(name)

    def template(self, name: str) -> Saved:
        """A baked disk or a snapshot."""
        if found := self._baked(name) or self._store.snapshots.find(self._snapshot_id(name)):
            return found
        names = ", ".join(self.templates)
        raise RequestError(
            404, f"there is no template or snapshot '{name}'; the templates are: {names}"
        )

    async def reach(self, sandbox_id: str) -> Guest:
        async with self._turn(sandbox_id):
            if sandbox := self.running.get(sandbox_id):
                return sandbox.guest
        # The SDKs look for "was not found".
        raise RequestError(502, f"the sandbox {sandbox_id} was not found: it is paused or gone")

    async def metrics(self, sandbox_id: str) -> dict[int, dict[str, float]]:
        async with self._turn(sandbox_id):
            self.record(sandbox_id)
            sandbox = self.running.get(sandbox_id)
        if not sandbox:
            return {}
        await self._sample(sandbox)
        return sandbox.metrics

    # Changing

    async def create_first(self, is_spare: bool) -> Record:
        """Starts one that never expires. A spare is given to the first create that it suits."""
        record = await self.create(next(iter(self.templates.values())), Wish())
        self._spare = self.running[record.id] if is_spare else None
        return record

    async def create(self, source: Saved, wish: Wish) -> Record:
        if not wish.idempotency_key:
            return await self._create(source, wish)
        async with self._turn(f"key {wish.idempotency_key}"):
            for sandbox in self.running.values():
                if sandbox.idempotency_key == wish.idempotency_key:
                    return sandbox.record
            return await self._create(source, wish)

    async def connect(self, sandbox_id: str, timeout: float) -> Record:
        """Resumes it if it is paused. The timeout can only lengthen its life."""
        async with self._turn(sandbox_id):
            if sandbox := self.running.get(sandbox_id):
                if (sandbox.record.ends_at or float("inf")) < time.time() + timeout:
                    self._set_timeout(sandbox, timeout)
                return sandbox.record
            saved = self._paused(sandbox_id)
            sandbox = await self._start(dataclasses.replace(saved.record), saved)
            self._set_timeout(sandbox, timeout)
            return sandbox.record

    async def set_timeout(self, sandbox_id: str, timeout: float) -> None:
        async with self._turn(sandbox_id):
            self._set_timeout(self._must_run(sandbox_id), timeout)

    async def pause(self, sandbox_id: str) -> None:
        async with self._turn(sandbox_id):
            await self._pause(self._must_run(sandbox_id))

    async def kill(self, sandbox_id: str) -> None:
        async with self._turn(sandbox_id):
            if sandbox := self.running.get(sandbox_id):
                await self._kill(sandbox)
            elif not await self._remove(self._store.sandboxes, sandbox_id):
                raise _not_found(sandbox_id)

    async def create_snapshot(self, sandbox_id: str, name: str) -> Record:
        """One of the same name is replaced, and keeps its id."""
        if self._baked(name):
            raise RequestError(400, f"'{name}' is the name of a template")
        async with self._turn(f"snapshot {name or new_id()}"), self._turn(sandbox_id):
            sandbox, shelf = self._must_run(sandbox_id), self._store.snapshots
            earlier = shelf.find(self._snapshot_id(name))
            record = dataclasses.replace(
                sandbox.record,
                id=earlier.record.id if earlier else new_id(),
                name=earlier.record.name if earlier else name,
                source=sandbox_id,
                started_at=time.time(),
            )
            with shelf.locked(record.id):
                await self._save(sandbox, record, shelf)
            await asyncio.to_thread(sandbox.guest.resume)
            return record

    async def delete_snapshot(self, name: str) -> None:
        if self._baked(name):
            raise RequestError(501, f"'{name}' is a baked disk: start envd-boot without it instead")
        if not await self._remove(self._store.snapshots, self._snapshot_id(name)):
            raise RequestError(404, f"there is no snapshot '{name}'")

    async def pause_those_to_keep(self) -> None:
        """At shutdown: those that have been paused before, or that asked to be at their timeout."""
        for sandbox_id, sandbox in [*self.running.items()]:
            async with self._turn(sandbox_id):
                is_kept = sandbox.record.pauses_on_timeout or self._store.sandboxes.has(sandbox_id)
                if is_kept and sandbox in self._machines:
                    say(f"Pausing {sandbox_id}")
                    try:
                        await self._pause(sandbox)
                    except RequestError as error:
                        say(str(error))

    def close(self) -> None:
        for sandbox in [*self._machines]:
            self._end(sandbox)

    # The parts

    def _turn(self, key: str) -> asyncio.Lock:
        return self._turns.setdefault(key, asyncio.Lock())

    def _baked(self, name: str) -> Saved | None:
        first = next(iter(self.templates.values()))
        return self.templates.get(name, first if name == DEFAULT_TEMPLATE else None)

    def _snapshot_id(self, name: str) -> str:
        named = (each.record.id for each in self.snapshots() if name and each.record.name == name)
        return next(named, name)

    def _paused(self, sandbox_id: str) -> Saved:
        if saved := self._store.sandboxes.find(sandbox_id):
            return saved
        raise _not_found(sandbox_id)

    def _must_run(self, sandbox_id: str) -> Sandbox:
        if sandbox := self.running.get(sandbox_id):
            return sandbox
        self._paused(sandbox_id)
        raise RequestError(409, f"the sandbox {sandbox_id} is paused: connect to it first")

    async def _create(self, source: Saved, wish: Wish) -> Record:
        fields: dict[str, Any] = {
            "started_at": time.time(),
            "metadata": wish.metadata,
            "variables": source.record.variables | wish.variables,
            "allows_network": wish.allows_network,
            "pauses_on_timeout": wish.pauses_on_timeout,
        }
        if sandbox := self._take_spare(source, wish):
            vars(sandbox.record).update(fields)
            try:
                async with self._turn(sandbox.record.id):
                    await asyncio.to_thread(sandbox.guest.initialize)
            except OSError:
                self._end(sandbox)
                raise
        else:
            fields |= {"id": new_id(), "token": secrets.token_hex(32), "template": source.record.id}
            record = dataclasses.replace(source.record, ends_at=None, name="", source="", **fields)
            sandbox = await self._start(record, source)
        sandbox.idempotency_key = wish.idempotency_key
        if wish.timeout is not None:
            self._set_timeout(sandbox, wish.timeout)
        return sandbox.record

    def _take_spare(self, source: Saved, wish: Wish) -> Sandbox | None:
        spare = self._spare
        if not spare or spare not in self._machines or spare.record.template != source.record.id:
            return None
        if spare.guest.has_network and not wish.allows_network:
            return None
        self._spare = None
        return spare

    def _check_room(self, record: Record) -> None:
        limits, advice = self.settings, "kill or pause a sandbox, or raise"
        if len(self._machines) >= limits.max_sandboxes:
            raise RequestError(
                429, f"{len(self._machines)} sandboxes are running: {advice} --max-sandboxes"
            )
        needed = record.memory_mib + sum(each.record.memory_mib for each in self._machines)
        if needed > limits.max_memory_mib:
            problem = f"the sandboxes would have {needed} MiB, of {limits.max_memory_mib} allowed"
            raise RequestError(429, f"{problem}: {advice} --max-memory")

    async def _start(self, record: Record, source: Saved) -> Sandbox:
        self._check_room(record)
        has_network = self.settings.has_network and record.allows_network
        sandbox = Sandbox(Guest(record, self._store.new_directory(), has_network))
        self._machines.add(sandbox)
        try:
            sandbox.resources.enter_context(self._store.sandboxes.locked(record.id))
            if record.accelerator == "kvm" != self.settings.accelerator:
                raise OSError("it was saved under KVM, which is not in use now")
            await asyncio.to_thread(sandbox.guest.restore, source)
        except BaseException as error:
            self._end(sandbox)
            if isinstance(error, OSError):
                where = f"{source.record.id}, which is kept in {source.directory}"
                raise RequestError(500, f"cannot restore {where}: {error}") from None
            raise
        self.running[record.id] = sandbox
        self._spawn(self._report_ending(sandbox))
        sandbox.resources.callback(self._spawn(self._sample_for_ever(sandbox)).cancel)
        return sandbox

    async def _save(self, sandbox: Sandbox, record: Record, shelf: Shelf) -> None:
        """Leaves the guest stopped, or running if that fails."""
        directory = None
        try:
            directory = self._store.new_directory()
            await asyncio.to_thread(sandbox.guest.save, directory)
            await asyncio.to_thread(shelf.put, Saved(record, directory))
        except OSError as error:
            if directory:
                await asyncio.to_thread(shutil.rmtree, directory, ignore_errors=True)
            with contextlib.suppress(OSError):
                await asyncio.to_thread(sandbox.guest.resume)
            where = f"{sandbox.record.id} in {self._store.directory}"
            raise RequestError(500, f"cannot save {where}: {error}") from None

    async def _pause(self, sandbox: Sandbox) -> None:
        record = dataclasses.replace(sandbox.record, ends_at=time.time())
        await self._save(sandbox, record, self._store.sandboxes)
        self._end(sandbox)

    async def _kill(self, sandbox: Sandbox) -> None:
        await asyncio.to_thread(self._store.sandboxes.remove, sandbox.record.id)
        self._end(sandbox)

    @staticmethod
    async def _remove(shelf: Shelf, saved_id: str) -> bool:
        if not shelf.has(saved_id):
            return False
        with shelf.locked(saved_id):
            await asyncio.to_thread(shelf.remove, saved_id)
        return True

    def _end(self, sandbox: Sandbox) -> None:
        self._machines.discard(sandbox)
        self.running.pop(sandbox.record.id, None)
        if sandbox.timer:
            sandbox.timer.cancel()
        sandbox.guest.close()
        sandbox.resources.close()

    # What happens unasked

    def _spawn(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)  # The loop keeps only a weak reference.
        task.add_done_callback(self._tasks.discard)
        return task

    def _set_timeout(self, sandbox: Sandbox, seconds: float) -> None:
        if sandbox.timer:
            sandbox.timer.cancel()
        ends_at = sandbox.record.ends_at = time.time() + seconds
        loop = asyncio.get_running_loop()
        sandbox.timer = loop.call_later(
            seconds, lambda: self._spawn(self._expire(sandbox, ends_at))
        )

    async def _expire(self, sandbox: Sandbox, ends_at: float) -> None:
        async with self._turn(sandbox.record.id):
            if sandbox not in self._machines or sandbox.record.ends_at != ends_at:
                return
            try:
                await (self._pause if sandbox.record.pauses_on_timeout else self._kill)(sandbox)
            except (OSError, RequestError) as error:
                say(f"{sandbox.record.id} has expired, but runs on for now: {error}")
                self._set_timeout(sandbox, PAUSE_RETRY_SECONDS)

    async def _report_ending(self, sandbox: Sandbox) -> None:
        await asyncio.to_thread(sandbox.guest.wait)
        async with self._turn(sandbox.record.id):
            if sandbox in self._machines:
                say(f"{sandbox.record.id} ended by itself. The console:\n{sandbox.guest.console}")
                self._end(sandbox)

    async def _sample_for_ever(self, sandbox: Sandbox) -> None:
        while True:
            await asyncio.sleep(METRICS_SECONDS)
            with contextlib.suppress(OSError):
                await self._sample(sandbox)

    @staticmethod
    async def _sample(sandbox: Sandbox) -> None:
        """At most once a second. The time is this machine's, since a guest can set its own."""
        now = int(time.time())
        if now not in sandbox.metrics:
            figures = await asyncio.to_thread(sandbox.guest.metrics)
            sandbox.metrics[now] = {name: figures.get(key, 0) for name, key in METRICS.items()}
        if len(sandbox.metrics) > METRICS_KEPT:
            del sandbox.metrics[min(sandbox.metrics)]


def _not_found(sandbox_id: str) -> RequestError:
    return RequestError(404, f"there is no sandbox '{sandbox_id}'")
