"""Start-up and shutdown: boot the templates, start the first sandbox, and serve until a signal."""

import argparse
import asyncio
import contextlib
import functools
import os
import resource
import shlex
import signal
import socket
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aiohttp import web

from . import proxy, qemu, templates
from .api import Api
from .guest import Guest
from .messages import RequestError, say
from .routing import ApiServer, PublishedPort, Router
from .sandboxes import Sandboxes, Settings
from .store import Record, Saved, Store, default_directory

SPARE_THREADS = 200  # For calls and dials, beside the one that waits for each machine to end.


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port), backlog=socket.SOMAXCONN)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise OSError(f"cannot listen on 127.0.0.1:{port}: {cause}") from None


async def _choose_accelerator(arguments: argparse.Namespace) -> str:
    if arguments.emulate:
        say("Using emulation.")
    elif await asyncio.to_thread(qemu.best_accelerator, qemu.NATIVE) == "kvm":
        say("Using KVM.")
        return "kvm"
    elif os.path.exists("/dev/kvm") and not os.access("/dev/kvm", os.R_OK | os.W_OK):
        say("Using emulation, which is slow: to use /dev/kvm, join the group that owns it.")
    else:
        say("Using emulation, which is slow: this machine has no KVM that works.")
    return "tcg"


async def _boot_template(
    store: Store, disk: Path, arguments: argparse.Namespace, accelerator: str
) -> Saved:
    record = templates.describe(disk, arguments.cpus, arguments.memory, accelerator)
    with contextlib.closing(Guest(record, store.new_directory(), arguments.network)) as guest:
        say(f"Booting {record.id}, whose console is {guest.directory / 'console'} ", end="")
        start = time.monotonic()
        work = asyncio.create_task(
            asyncio.to_thread(templates.prepare, store, guest, disk, arguments.init)
        )
        try:
            while not (await asyncio.wait([work], timeout=1))[0]:
                say(".", end="")
        finally:
            work.cancel()
            say(f" {time.monotonic() - start:.1f} s")
        try:
            return work.result()
        except OSError as error:
            raise OSError(f"{disk} did not boot: {error}") from None


def _variables(api: Api, port: int, first: Record) -> str:
    variables = {
        "E2B_API_KEY": api.key,
        "E2B_API_URL": f"http://127.0.0.1:{port}",
        "E2B_DOMAIN": api.domain,
        "E2B_SANDBOX_URL": f"http://127.0.0.1:{port}",
        "E2B_DEBUG": "false",  # In debug mode an SDK would not call the API at all.
        "ENVD_ADDR": f"tcp:127.0.0.1:{port}",
        "ENVD_TOKEN": first.token,
        "ENVD_SANDBOX_ID": first.id,
    }
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())


def _write_privately(file: Path, text: str) -> None:
    """In one step, so that a script can wait for the file to exist."""
    descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    with open(descriptor, "w") as temporary:
        temporary.write(text)
    os.rename(name, file)


def _clear_env_file(file: Path) -> None:
    """An earlier run's would be taken for this one's."""
    if not os.access(file.parent, os.W_OK) or (file.exists() and not file.is_file()):
        raise OSError(f"cannot write {file}: it must be a plain file in a writable directory")
    file.unlink(missing_ok=True)


async def _serve(arguments: argparse.Namespace, stack: contextlib.ExitStack) -> None:
    # Whatever is likely to fail comes before the boot.
    listener = stack.enter_context(_listen(arguments.port))
    published = {port: stack.enter_context(_listen(port)) for port in set(arguments.publish)}
    if arguments.env_file:
        _clear_env_file(arguments.env_file)
    store = stack.enter_context(contextlib.closing(Store(default_directory())))
    for fault in store.sandboxes.survey()[1] + store.snapshots.survey()[1]:
        say(f"Warning: {fault}")

    accelerator = await _choose_accelerator(arguments)
    booted = [await _boot_template(store, disk, arguments, accelerator) for disk in arguments.disks]
    store.remove_unused_disks()
    settings = Settings(
        accelerator, arguments.network, arguments.max_sandboxes, arguments.max_memory
    )
    sandboxes = stack.enter_context(contextlib.closing(Sandboxes(store, booted, settings)))
    first = await sandboxes.create_first(is_spare=not arguments.keep_first)

    port = listener.getsockname()[1]
    api = Api(sandboxes, store.api_key, f"localhost:{port}")
    runner = web.AppRunner(api.application(), access_log=None)
    await runner.setup()
    assert runner.server
    router = Router(sandboxes, ApiServer(runner.server))
    handlers = {listener: functools.partial(proxy.serve_http, router.route)}
    for number, each in published.items():
        handlers[each] = functools.partial(
            proxy.serve_tcp, PublishedPort(sandboxes, first.id, number)
        )
    servers = [await proxy.start(each, handler) for each, handler in handlers.items()]

    variables = _variables(api, port, first)
    say("Ready. Ctrl-C ends the sandboxes, but keeps paused ones and snapshots.\n")
    print(variables, end="", flush=True)
    if arguments.env_file:
        _write_privately(arguments.env_file, variables)
        stack.callback(arguments.env_file.unlink, missing_ok=True)
        say(f"\nIn another terminal: . {shlex.quote(os.path.abspath(arguments.env_file))}")
    try:
        await asyncio.Event().wait()
    finally:
        for server in servers:
            server.close()
        await sandboxes.pause_those_to_keep()


async def _run(arguments: argparse.Namespace) -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    # These threads live until the end, as they must: a QEMU dies with the one that started it.
    loop.set_default_executor(ThreadPoolExecutor(arguments.max_sandboxes + SPARE_THREADS))
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        loop.add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    with contextlib.suppress(asyncio.CancelledError), contextlib.ExitStack() as stack:
        await _serve(arguments, stack)


def run(arguments: argparse.Namespace) -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    try:
        asyncio.run(_run(arguments))
    except (OSError, RequestError) as error:
        say(f"{Path(sys.argv[0]).name}: {error}")
        sys.exit(1)
