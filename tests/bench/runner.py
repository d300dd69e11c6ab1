"""Takes samples: the daemon, the peer and the baseline in turn, round after round."""

import contextlib
import copy
import signal
import subprocess
import sys
import time

from .results import GIB, HEALTH, MIB, PEAK, Row
from .rig import NGINX_PORT, PORT, figures

# The daemon counts as busy, and looks for listeners more often, for this many seconds after work.
ACTIVE_PERIOD = 10

# Seconds that a peer gets for one sample, and for all the samples of one row.
PEER_SAMPLE_LIMIT = 20
PEER_ROW_LIMIT = 60


class GaveUpError(Exception):
    pass


@contextlib.contextmanager
def time_limit(seconds):
    def give_up(*_):
        raise GaveUpError(f"no result in {seconds} s")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)


def attempt(rows, rig, work):
    """The result of the work. A peer that fails or takes too long gives None, and is marked."""
    if rig.column == "envd":
        return work(rig)
    if rows[0].has_given_up or rows[0].peer_seconds > PEER_ROW_LIMIT:
        return None
    start = time.monotonic()
    try:
        with time_limit(PEER_SAMPLE_LIMIT):
            return work(rig)
    except Exception as error:  # A peer may lack the feature, and fail in any way.
        print(f"    gave up on the peer: {error!r}", file=sys.stderr)
        for row in rows:
            row.has_given_up = True
        rig.restart()
        return None
    finally:
        rows[0].peer_seconds += time.monotonic() - start


class Runner:
    """Work is a function that takes a Rig and returns one sample."""

    def __init__(self, rigs, scale, quick):
        self.rigs = rigs
        self.rows = []
        self.quick = quick
        self.rounds = 2 if quick else 11
        self.disk_rounds = 2 if quick else 21
        self.transfer_size = 16 * MIB if quick else GIB
        self._scale = scale

    def repeats(self, usual):
        """How often to repeat a short operation for one sample."""
        return usual // 10 if self.quick else usual

    def count(self, usual):
        """How many entries, processes, watchers, files or ports."""
        return self.repeats(usual) * self._scale

    @contextlib.contextmanager
    def with_fresh_rigs(self):
        """A runner that adds to the same rows, but whose daemons have done nothing yet."""
        with contextlib.ExitStack() as stack:
            other = copy.copy(self)
            other.rigs = [stack.enter_context(rig.fresh()) for rig in self.rigs]
            yield other

    def let_settle(self):
        time.sleep(0.5 if self.quick else ACTIVE_PERIOD + 1)

    def measure(self, row, work, baseline=None, *, operations=None, rounds=None):
        """Fills a row. Given the operations in a sample, it records the processor time of one."""
        baselines = baseline and (lambda rig: [baseline(rig)])
        self.measure_together([row], lambda rig: [work(rig)], baselines, operations, rounds)

    def measure_together(self, rows, work, baseline=None, operations=None, rounds=None):
        """For work, and a baseline, that return a sample for each of several rows."""
        print(f"  {rows[0].title}", file=sys.stderr)
        for _ in range(rounds or self.rounds):
            for rig in self.rigs:
                before = rig.daemon.cpu_seconds()
                for row, sample in zip(rows, attempt(rows, rig, work) or [], strict=False):
                    if sample is not None:
                        row.add(rig.column, sample)
                if operations and rig.column == "envd":
                    rows[0].add("cpu", (rig.daemon.cpu_seconds() - before) / operations)
            if baseline:
                for row, sample in zip(rows, baseline(self.rigs[0]), strict=True):
                    row.add("baseline", sample)
        self.rows += rows

    def compare(self, row, work, baseline, operations=1, rounds=None):
        """Fills a row after a round to warm up, then tries /health under the same load."""
        for rig in self.rigs:
            attempt([row], rig, work)
        baseline(self.rigs[0])
        self.measure(row, work, baseline, operations=operations, rounds=rounds)
        self.health_during(row.title, work, row.has_given_up)

    def compare_transfer(self, row, work, baseline, rounds=None, operations=1):
        """As compare(), with a row for the peak memory of it all."""
        with self.peak_memory(row.title):
            self.compare(row, work, baseline, operations, rounds)

    @contextlib.contextmanager
    def peak_memory(self, title, most=8 * MIB):
        for rig in self.rigs:
            rig.daemon.reset_peak_memory()
        yield
        peak = Row(title, "bytes", at_most=most, section=PEAK)
        for rig in self.rigs:
            peak.add(rig.column, rig.daemon.memory("VmHWM"))
        self.rows.append(peak)

    def health_during(self, title, work, has_given_up=False):
        """Probing takes processor time, so it gets a run of the work to itself."""
        row = Row(title, "seconds", at_most=5, baseline="nginx", section=HEALTH)
        row.has_given_up = has_given_up

        def probe_beside_work(rig):
            rig.start_nginx()
            request = rig.health_request()
            probe = rig.start_driver("probe", PORT, NGINX_PORT, request, stdin=subprocess.PIPE)
            deadline = time.monotonic() + (0.2 if self.quick else 2)
            try:
                while time.monotonic() < deadline:
                    work(rig)
            except BaseException:
                probe.kill()
                raise
            daemon, nginx = figures(probe)
            row.add(rig.column, daemon)
            if rig.column == "envd":
                row.add("baseline", nginx)

        for rig in self.rigs:
            attempt([row], rig, probe_beside_work)
        self.rows.append(row)

    def only_ours(self):
        """A runner for rows that a peer has no part in."""
        other = copy.copy(self)
        other.rigs = self.rigs[:1]
        return other
