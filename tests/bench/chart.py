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


def bar(title, width, colour, label, y, left=BARS_LEFT, label_from=0):
    return [
        _text(left - 10, y + 12, title, 'text-anchor="end"'),
        f'<rect x="{left}" y="{y}" width="{max(1, width):.0f}" height="15" fill="{colour}"/>',
        _text(left + max(width, label_from) + 8, y + 12, label),
    ]


def document(heading, parts, bottom):
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 16}"'
            ' font-family="sans-serif" font-size="12" fill="#222">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            _text(16, 26, heading, 'font-size="16"'),
            *parts,
            "</svg>\n",
        ]
    )


def _row(row, y):
    width = TARGET_WIDTH * min(row.allowance_used, LONGEST_BAR)
    result = quantity(row.result, "times" if row.baseline else row.unit)
    label = f"{result} ({target(row)})" + (", missed" if row.missed else "")
    return bar(row.title, width, MISSED if row.missed else MET, label, y, label_from=TARGET_WIDTH)


def render(results):
    rows = [row for row in results.rows if row.section == MAIN and row.target is not None]
    bottom = TOP + ROW_HEIGHT * len(rows)
    line = BARS_LEFT + TARGET_WIDTH
    parts = [
        *(part for index, row in enumerate(rows) for part in _row(row, TOP + ROW_HEIGHT * index)),
        f'<path d="M{line} {TOP - 8}V{bottom}" stroke="#222" stroke-dasharray="4 3"/>',
        _text(line, TOP - 14, "target", 'text-anchor="middle"'),
    ]
    return document("Cost as a share of each target: shorter is better", parts, bottom)
