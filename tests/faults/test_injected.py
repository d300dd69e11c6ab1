"""Fails the Nth system call, or the Nth allocation, raising N until none is reached."""

import contextlib
import errno
import http.client
import itertools
import signal
import traceback

import pytest

from faults.scenarios import HOME, NEW, SCENARIOS, download, files_are_whole, prepare
from faults.supervisor import NthFault, Supervisor
from support import paths
from support.connect import RpcError
from support.http2 import Http2
from support.waiting import wait_until

FAULTS = {
    errno.EMFILE: "open openat pipe2 socket accept4 inotify_init1 pidfd_open",
    errno.ENOSPC: "mkdir mkdirat fallocate fsetxattr inotify_add_watch",
    errno.EAGAIN: "clone clone3",
    errno.ENOMEM: "execve sendmsg setgroups",
    errno.EIO: "read pread64 write writev pwrite64 recvfrom sendfile copy_file_range getdents64 "
    "stat lstat fstat newfstatat statx statfs fstatfs readlinkat llistxattr flistxattr fchown "
    "fchownat fchmod ftruncate rename renameat renameat2 unlink unlinkat chdir",
}
ERRNO_OF = {name: errnum for errnum, names in FAULTS.items() for name in names.split()}
TRANSFERS = {"read", "write", "writev"}
NEWER_CALLS = "clone3 close_range openat2 statx copy_file_range renameat2 pidfd_open fallocate"


def plausible_errno(call):
    """Pipes and the kernel's own event descriptors have no device that could fail."""
    if call.name in TRANSFERS and call.file().startswith(("pipe:", "anon_inode:", "/dev/")):
        return 0
    return ERRNO_OF[call.name]


def reply_had_begun(error):
    """Whether the client had the head of the response when its connection or stream broke."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code is http.client.HTTPResponse.read.__code__:
            return True
        if frame.f_code is Http2.request.__code__ and "number" in frame.f_locals:
            return bool(frame.f_locals["self"].streams[frame.f_locals["number"]].headers)
    return False


def is_on_the_connection(fault):
    """The spawner's socket is used only with sendmsg and recvmsg."""
    is_on_socket = fault.files[0].startswith("socket:") and fault.victim.name != "sendmsg"
    return is_on_socket or fault.victim.name == "accept4"


def attempt(scenario, client, sandbox):
    """Returns "success", once checked; "error", if that is clear; "cut short"; or "unanswered"."""
    try:
        scenario(client.using(timeout=10), sandbox)
    except RpcError as error:
        assert error.message or error.status == 500, error
        return "error"
    except (ConnectionError, http.client.HTTPException) as error:
        return "cut short" if reply_had_begun(error) else "unanswered"
    return "success"


def files_have_settled(sandbox):
    with contextlib.suppress(FileNotFoundError):
        return files_are_whole(sandbox)


def held(daemon):
    """The descriptors that requests leave behind if they leak."""
    names = daemon.descriptors().values()
    return sum(name.startswith(("/home", "/tmp", "/dev/pt", "pipe:", "anon_")) for name in names)


def end_stranded_processes(client):
    for process in client.call("List").get("processes", []):
        with contextlib.suppress(RpcError):
            client.call("SendSignal", {"process": {"pid": process["pid"]}, "signal": 9})


def exhaust(supervisor, sandbox, scenario, errno_of, recover, may_break=is_on_the_connection):
    daemon = supervisor.daemon
    before, emptyings = held(daemon), []

    def note_emptying(call):
        if call.name == "ftruncate" and call.file() == f"{HOME}/old" and fault.victim is None:
            emptyings.append(call)
        return errno_of(call)

    for count in itertools.count(1):
        prepare(sandbox)
        fault = supervisor.verdict = NthFault(count, note_emptying)
        emptyings.clear()
        outcome = attempt(scenario, daemon.client, sandbox)
        supervisor.verdict = lambda call: 0
        if fault.victim is None:
            assert outcome == "success"
            assert count > 2, "the scenario makes too few calls to be a test"
            return
        if not recover(fault):
            continue
        assert outcome != "unanswered" or may_break(fault), (fault.victim, fault.files)
        end_stranded_processes(daemon.client)
        wait_until(lambda: held(daemon) <= before, f"no leak after {fault.victim}")
        # A device that fails once an overwrite has emptied the file leaves a prefix of the new.
        if outcome == "error" and any(each is not fault.victim for each in emptyings):
            assert NEW.startswith(sandbox.read(f"{HOME}/old")), fault.victim
            sandbox.path(f"{HOME}/old").write_bytes(NEW)
        # An answer comes after the work is taken back, but a broken connection does not wait.
        if outcome in ("cut short", "unanswered"):
            wait_until(lambda: files_have_settled(sandbox), f"whole files after {fault.victim}")
        else:
            assert files_are_whole(sandbox), fault.victim


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_failed_system_call(sandbox, start_daemon, scenario):
    supervisor = Supervisor(sandbox, start_daemon, list(ERRNO_OF))
    supervisor.attach()
    exhaust(supervisor, sandbox, scenario, plausible_errno, lambda fault: True)


@pytest.mark.release_only
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_failed_allocation(sandbox, start_daemon, scenario):
    binary = paths.REPOSITORY / "build/release/envd-faulty"
    supervisor = Supervisor(sandbox, start_daemon, ["times"], "-no-seccomp", binary=binary)
    daemon = supervisor.daemon
    supervisor.attach()

    def survives(fault):
        if supervisor.is_serving():
            return True
        assert daemon.wait() in (1, -signal.SIGABRT)
        assert "memory" in daemon.output.splitlines()[-1]
        daemon.start(wait=False)
        supervisor.attach()
        return False

    def is_nghttp2s(fault):
        """Its allocations are the connection's own, and the only ones that end it softly."""
        return scenario.__name__ == "over_http2"

    exhaust(supervisor, sandbox, scenario, lambda call: errno.ENOMEM, survives, is_nghttp2s)


def test_every_request_works_without_the_newer_calls(sandbox, start_daemon):
    supervisor = Supervisor(sandbox, start_daemon, NEWER_CALLS.split())
    refused = set()
    supervisor.verdict = lambda call: refused.add(call.name) or errno.ENOSYS
    supervisor.attach()
    for scenario in SCENARIOS:
        prepare(sandbox)
        scenario(supervisor.daemon.client, sandbox)
    assert {"pidfd_open", "close_range", "copy_file_range"} <= refused


def test_a_download_from_a_filesystem_without_sendfile(sandbox, start_daemon):
    supervisor = Supervisor(sandbox, start_daemon, ["sendfile"])
    supervisor.verdict = refusal = NthFault(1, lambda call: errno.EINVAL)
    supervisor.attach()
    prepare(sandbox)
    download(supervisor.daemon.client, sandbox)
    assert refusal.victim
