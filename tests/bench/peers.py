"""Runs of make bench PEER=… beside two other daemons, kept here because neither is packaged."""

import math

from . import chart
from .results import KIB, MIB
from .table import markdown, quantity

PEERS = {"E2B's envd 0.6.13": "#2a7f62", "cube-envd 0.1.0": "#7a9cc6"}

# For each peer, ours and theirs from the same run at 827c280. cube-envd has no figure for some.
FIGURES = [
    ("Binary", "bytes", (867 * KIB, 12.4 * MIB), (867 * KIB, 2.34 * MIB)),
    ("Resident memory, idle", "bytes", (788 * KIB, 17.1 * MIB), (820 * KIB, 3.9 * MIB)),
    ("Exec to first /health", "seconds", (1.52e-3, 11.8e-3), (1.16e-3, 2.05e-3)),
    ("Start of /bin/true", "seconds", (1.43e-3, 4.32e-3), (0.99e-3, 44e-3)),
    ("Stat, CPU for each", "seconds", (31e-6, 169e-6), (28e-6, 89e-6)),
    ("ListDir, 100,000 entries", "seconds", (0.86, 4.12), (0.69, 3.24)),
    ("1,000 small files in one upload", "seconds", (67e-3, 166e-3), (58e-3, 443e-3)),
    ("Standard output", "bytes/s", (786e6, 99e6), None),
    ("Terminal echo", "seconds", (94e-6, 230e-6), None),
    ("Raw upload", "bytes/s", (910e6, 590e6), None),
    ("Download", "bytes/s", (4814e6, 4640e6), None),
    ("Forwarded bytes", "bytes/s", (1393e6, 297e6), None),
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
