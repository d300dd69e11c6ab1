"""Runs of make bench PEER=… beside two other daemons, kept here because neither is packaged."""

import math

from . import chart
from .results import KIB, MIB
from .table import markdown, quantity

PEERS = {"E2B's envd 0.6.13": "#2a7f62", "cube-envd 0.1.0": "#7a9cc6"}

# For each peer, ours and theirs from the same run at 96683da. cube-envd has no figure for some.
FIGURES = [
    ("Binary", "bytes", (969 * KIB, 12.4 * MIB), (969 * KIB, 2.34 * MIB)),
    ("Resident memory, idle", "bytes", (832 * KIB, 17.1 * MIB), (832 * KIB, 4.1 * MIB)),
    ("Exec to first /health", "seconds", (0.91e-3, 6.33e-3), (1.02e-3, 1.47e-3)),
    ("Start of /bin/true", "seconds", (0.64e-3, 2.18e-3), (0.78e-3, 44e-3)),
    ("Stat, CPU for each", "seconds", (24.8e-6, 164e-6), (27.2e-6, 73.8e-6)),
    ("ListDir, 100,000 entries", "seconds", (0.45, 2.32), (0.47, 1.85)),
    ("1,000 small files in one upload", "seconds", (36.5e-3, 78.7e-3), (47.5e-3, 659e-3)),
    ("Standard output", "bytes/s", (877e6, 139e6), None),
    ("Terminal echo", "seconds", (67e-6, 204e-6), None),
    ("Raw upload", "bytes/s", (1342e6, 859e6), None),
    ("Overwrite", "bytes/s", (522e6, 466e6), None),
    ("Download", "bytes/s", (6496e6, 4996e6), None),
    ("Forwarded bytes", "bytes/s", (2382e6, 611e6), None),
]
DECADE_WIDTH = 260


def _advantage(unit, ours, theirs):
    return ours / theirs if unit == "bytes/s" else theirs / ours


def _cell(unit, pair):
    if pair is None:
        return ""
    ours, theirs = (quantity(each, unit) for each in pair)
    return f"**{_advantage(unit, *pair):.1f} ×** ({ours} against {theirs})"


def table():
    return markdown(
        [
            {"Work": title}
            | {f"Beside {name}": _cell(unit, pair) for name, pair in zip(PEERS, pairs, strict=True)}
            for title, unit, *pairs in FIGURES
        ]
    )


def picture():
    parts, y = [], chart.TOP
    for index, (name, colour) in enumerate(PEERS.items()):
        parts += chart.bar("", 15, colour, f"beside {name}", 40, left=chart.BARS_LEFT + 200 * index)
    for title, unit, *pairs in FIGURES:
        for index, (pair, colour) in enumerate(zip(pairs, PEERS.values(), strict=True)):
            if pair:
                times = _advantage(unit, *pair)
                width = DECADE_WIDTH * math.log10(times)
                parts += chart.bar("" if index else title, width, colour, f"{times:.1f} ×", y)
                y += 17
        y += 8
    return chart.document("How many times smaller or faster envd is (logarithmic)", parts, y)
