"""Seeded random changes to a tree, which a recursive watch has to keep up with."""

import contextlib
import itertools
import os
import random
import shutil

import pytest

from api.filesystem import inotify_witness
from api.filesystem.helpers import Watcher, daemon_stopped, inotify_watches

ROOT, OUTSIDE = "/tmp/w", "/tmp/outside"
# Few names, so that they are reused while events about their last holders are still queued.
NAMES = ["a", "ab", "b", "c"]


def below(directory):
    """Every path under a directory, depth first and sorted."""
    for name in sorted(os.listdir(directory)):
        path = f"{directory}/{name}"
        yield path
        if is_directory(path):
            yield from below(path)


def is_directory(path):
    return os.path.isdir(path) and not os.path.islink(path)


def append(path):
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW), "w") as file:
        file.write("x")


def chmod(path):
    if not os.path.islink(path):
        os.chmod(path, 0o750)


def remove(path):
    (shutil.rmtree if is_directory(path) else os.unlink)(path)


class Changes:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def _path(self, outside_share):
        """A name in a directory that exists."""
        path = OUTSIDE if self.random.random() < outside_share else ROOT
        while True:
            path += "/" + self.random.choice(NAMES)
            if not is_directory(path) or self.random.random() < 0.3:
                return path

    def make_one(self):
        actions = {
            os.mkdir: 8,
            append: 3,
            chmod: 1,
            remove: 1,
            lambda path: os.symlink(ROOT, path): 0.5,
            lambda path: os.rename(path, self._path(0.2)): 8,
        }
        (action,) = self.random.choices(list(actions), list(actions.values()))
        with contextlib.suppress(OSError):
            action(self._path(0.2))

    def make(self, count):
        for _ in range(count):
            self.make_one()


def replay(names, events):
    """Whatever arrives at a name, or leaves it, takes the place of all that was there."""
    for kind, name in map(str.split, events):
        if kind in ("CREATE", "REMOVE", "RENAME"):
            names -= {each for each in names if each == name or each.startswith(name + "/")}
        if kind == "CREATE":
            names.add(name)


def relative(path):
    return os.path.relpath(path, ROOT)


@pytest.fixture
def watcher(client, sandbox):
    sandbox.sh(f"mkdir {ROOT} {OUTSIDE}")
    return Watcher(client, ROOT, recursive=True)


@pytest.mark.parametrize("seed", range(int(os.environ.get("ENVD_TEST_SEEDS", "3"))))
def test_the_tree_can_be_rebuilt_from_events_alone(watcher, daemon, sandbox, seed):
    changes, names = Changes(seed), set()
    other_watches = inotify_watches(daemon) - 1
    for round_number in range(10):
        # Every other round, the daemon hears of the changes only when they are long past.
        with daemon_stopped(daemon) if round_number % 2 else contextlib.nullcontext():
            sandbox.call(changes.make, 500)
        replay(names, watcher.poll())
        paths = sandbox.call(lambda: list(below(ROOT)))
        assert names == set(map(relative, paths))

        # Exactly the tree's directories are watched, each under its present name.
        directories = sandbox.call(lambda paths=paths: [ROOT, *filter(is_directory, paths)])
        assert inotify_watches(daemon) == other_watches + len(directories)
        probes = [f"{directory}/probe" for directory in directories]
        sandbox.call(lambda probes=probes: [(os.mknod(each), os.unlink(each)) for each in probes])
        expected = [f"{kind} {relative(each)}" for each in probes for kind in ("CREATE", "REMOVE")]
        assert watcher.poll() == expected


def expected_events(changes):
    """What the witness sees of one change, plus the contents of a directory that arrives."""
    events = []
    for kind, name in inotify_witness.observe(ROOT, changes.make_one):
        events.append(f"{kind} {name}")
        if kind == "CREATE" and is_directory(f"{ROOT}/{name}"):
            for path in below(f"{ROOT}/{name}"):
                events.append(f"CREATE {relative(path)}")
                if os.path.isfile(path) and not os.path.islink(path):
                    events.append(f"WRITE {relative(path)}")
    return [event for event, _ in itertools.groupby(events)]


def test_events_agree_with_libinotifytools(watcher, sandbox):
    changes, kinds = Changes(seed=1), set()
    for _ in range(200):
        expected = sandbox.call(expected_events, changes)
        assert watcher.poll() == expected
        kinds.update(event.split()[0] for event in expected)
    assert kinds == {"CREATE", "WRITE", "REMOVE", "RENAME", "CHMOD"}
