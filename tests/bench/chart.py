"""The main rows as an SVG bar chart, each scaled so that its target falls on one line."""

from html import escape

from .results import MAIN
from .table import quantity, target

WIDTH = 960
TOP = 64
ROW_HEIGHT = 22
BARS_LEFT = 350
TARGET_WIDTH = 250
LONGEST_BAR = 1.6  # In targets.
MET, MISSED = "#2a7f62", "#c8452d"


def _text(x, y, text, style=""):
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(text)}</text>'


def _bar(row, y):
    width = max(1, TARGET_WIDTH * min(row.allowance_used, LONGEST_BAR))
    result = quantity(row.result, "times" if row.baseline else row.unit)
    label = f"{result} ({target(row)})" + (", missed" if row.missed else "")
    colour = MISSED if row.missed else MET
    return [
        _text(BARS_LEFT - 10, y + 12, row.title, 'text-anchor="end"'),
        f'<rect x="{BARS_LEFT}" y="{y}" width="{width:.0f}" height="15" fill="{colour}"/>',
        _text(BARS_LEFT + max(width, TARGET_WIDTH) + 8, y + 12, label),
    ]


def render(results):
    rows = [row for row in results.rows if row.section == MAIN and row.target is not None]
    bottom = TOP + ROW_HEIGHT * len(rows)
    line = BARS_LEFT + TARGET_WIDTH
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 16}"'
        ' font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(16, 26, "Cost as a share of each target: shorter is better", 'font-size="16"'),
        *(part for index, row in enumerate(rows) for part in _bar(row, TOP + ROW_HEIGHT * index)),
        f'<path d="M{line} {TOP - 8}V{bottom}" stroke="#222" stroke-dasharray="4 3"/>',
        _text(line, TOP - 14, "target", 'text-anchor="middle"'),
        "</svg>\n",
    ]
    return "\n".join(parts)
