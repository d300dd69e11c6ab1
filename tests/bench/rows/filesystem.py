"""The Filesystem service."""

from support.daemon import cpu_seconds

from .. import inputs
from ..results import Row
from ..rig import LOOPBACK, NGINX_PORT, PORT

STAT_CONNECTIONS = 16
FIND_FORMAT = r"%f %y %p %s %m %M %U %G %T@ %l\n"


def stat_home(rig, batches, port=PORT):
    request = rig.rpc("Stat", {"path": "/home/user"})
    rig.drive("repeat", port, request, '"entry"', batches, STAT_CONNECTIONS)


def stat(runner):
    batches = runner.repeats(2000)

    def cpu_for_each(rig, port, pid):
        before = cpu_seconds(pid)
        stat_home(rig, batches, port)
        return (cpu_seconds(pid) - before) / (batches * STAT_CONNECTIONS)

    runner.compare(
        Row("Stat on kept connections, CPU for each", "seconds", at_most=2, baseline="nginx"),
        lambda rig: cpu_for_each(rig, PORT, rig.daemon.pid),
        lambda rig: cpu_for_each(rig, NGINX_PORT, rig.start_nginx()),
        operations=None,
    )


def list_entries(rig, count, parent):
    """Returns the time taken and the reply's length."""
    request = rig.rpc("ListDir", {"path": inputs.directory_of(rig, count, parent)})
    seconds, length = rig.drive("transfer", LOOPBACK, PORT, request)
    assert length > 100 * count, f"{length} bytes cannot list {count} entries"
    return seconds, length


def list_dir(runner):
    count = runner.count(100_000)

    def find(rig):
        directory = inputs.directory_of(rig, count, "/home")
        return rig.drive("spawn", 1, "find", directory, "-printf", FIND_FORMAT)[0]

    def peak_over_reply(rig):
        rig.daemon.reset_peak_memory()
        _, length = list_entries(rig, count, "/home")
        return rig.daemon.memory("VmHWM") / length

    row = Row(f"ListDir, {count:,} entries", "seconds", at_most=2, baseline="find -printf")
    runner.compare(row, lambda rig: list_entries(rig, count, "/home")[0], find)
    runner.measure(Row("ListDir, peak memory over reply", "times", at_most=1.5), peak_over_reply)


def watch(runner):
    count = runner.repeats(2000)

    def new_directory(rig):
        """On tmpfs, where making a file adds least to both sides."""
        path = rig.unused_path("/tmp")
        rig.sandbox.path(path).mkdir()
        return path

    def sample(rig):
        directory = new_directory(rig)
        request = rig.rpc("WatchDir", {"path": directory}, stream=True)
        return rig.drive("watch", count, directory, PORT, request)[0]

    runner.compare(
        Row("Watch event, latency", "seconds", at_most=2, baseline="inotifywait"),
        sample,
        lambda rig: rig.drive("inotifywait", count, new_directory(rig))[0],
        operations=count,
    )
