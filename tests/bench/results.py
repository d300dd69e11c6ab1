"""A run's rows: what was measured, against what, and whether that meets the target."""

import dataclasses
import json
import statistics
from dataclasses import dataclass, field

from support import paths

DIRECTORY = paths.REPOSITORY / "build/bench"
FILE = DIRECTORY / "results.json"

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

MAIN = "Size and speed"
PEAK = "Peak memory during a transfer"
HEALTH = "/health under load, 99th percentile"
GROWTH = "Ten times the work"
SECTIONS = [MAIN, PEAK, HEALTH, GROWTH]


@dataclass
class Row:
    """The target is at_most or at_least: a multiple of the baseline if the row names one."""

    title: str
    unit: str  # A key of table.UNITS.
    at_most: float | None = None
    at_least: float | None = None
    baseline: str = ""
    section: str = MAIN
    # Lists of samples, under "envd", "baseline", "peer", and "cpu" for envd's processor time.
    samples: dict = field(default_factory=dict)
    has_given_up: bool = False  # On the peer.
    peer_seconds: float = 0

    def add(self, column, sample):
        self.samples.setdefault(column, []).append(sample)

    def median(self, column):
        return statistics.median(self.samples[column])

    @property
    def target(self):
        return self.at_least if self.at_most is None else self.at_most

    @property
    def result(self):
        """The figure that the target applies to."""
        return self.median("envd") / (self.median("baseline") if self.baseline else 1)

    @property
    def allowance_used(self):
        """Above 1 is a miss, whichever way the target points."""
        return self.at_least / self.result if self.at_most is None else self.result / self.at_most

    @property
    def missed(self):
        return self.target is not None and self.allowance_used > 1


@dataclass
class Results:
    conditions: str
    is_complete: bool  # Every row, at the usual size.
    rows: list

    def save(self):
        FILE.write_text(json.dumps(dataclasses.asdict(self), indent=1))

    @classmethod
    def load(cls):
        saved = json.loads(FILE.read_text())
        return cls(**saved | {"rows": [Row(**row) for row in saved["rows"]]})
