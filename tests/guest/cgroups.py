"""A guest's cgroups, seen and changed by commands that no freeze stops."""

ROOT = "/sys/fs/cgroup"


def system(guest, command):
    return guest.sh(command, tag="_system", cwd=ROOT)


def populate(guest, *cgroups):
    """Makes each cgroup, with a process in it that the daemon does not know."""
    sleeper = "setsid sleep 600 </dev/null >/dev/null 2>&1 & echo $! >$each/cgroup.procs"
    system(guest, f"for each in {' '.join(cgroups)}; do mkdir -p $each; {sleeper}; done")


def _with_line(guest, file, line):
    found = system(guest, f"find . -name {file} -exec grep -lx '{line}' {{}} + || true")
    return {path.removeprefix("./").removesuffix(f"/{file}") for path in found.split()}


def requested(guest):
    """The cgroups whose own switch is on."""
    return _with_line(guest, "cgroup.freeze", "1")


def settled(guest):
    """The cgroups whose processes have all stopped."""
    return _with_line(guest, "cgroup.events", "frozen 1")
