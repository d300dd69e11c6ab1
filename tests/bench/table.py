"""Results as Markdown tables, aligned so that they also read well in a terminal."""

import statistics

from .results import GIB, KIB, MIB, SECTIONS

# For each unit, its multiples from the largest down.
UNITS = {
    "seconds": [(1, " s"), (1e-3, " ms"), (1e-6, " µs")],
    "bytes": [(GIB, " GiB"), (MIB, " MiB"), (KIB, " KiB"), (1, " B")],
    "bytes/s": [(1e6, " MB/s")],
    "per second": [(1, "/s")],
    "cores": [(0.01, "% of a core")],
    "pages": [(1, " pages")],
    "times": [(1, " ×")],
}


def quantity(value, unit):
    multiples = UNITS[unit]
    size, name = next((each for each in multiples if value >= each[0]), multiples[-1])
    value /= size
    return f"{value:,.0f}{name}" if value >= 100 else f"{value:.3g}{name}"


def target(row):
    if row.target is None:
        return ""
    sign = "≥" if row.at_most is None else "≤"
    return f"{sign} {quantity(row.target, 'times' if row.baseline else row.unit)}"


def _figure(row, column):
    """The median, and half the distance between the quartiles as a share of it."""
    if column not in row.samples:
        return ""
    samples, median = row.samples[column], row.median(column)
    text = quantity(median, "seconds" if column == "cpu" else row.unit)
    if len(samples) == 1 or median <= 0 or column == "cpu":
        return text
    low, _, high = statistics.quantiles(samples, method="inclusive")
    return f"{text} ±{(high - low) / 2 / median:.0%}"


def _cells(row):
    verdict = "" if row.target is None else "**MISS**" if row.missed else "met"
    return {
        "Work": row.title,
        "envd": _figure(row, "envd"),
        "Its CPU": _figure(row, "cpu"),
        "Baseline": f"{_figure(row, 'baseline')}, {row.baseline}" if row.baseline else "",
        "Ratio": quantity(row.result, "times") if row.baseline else "",
        "Target": target(row),
        "Verdict": verdict,
        "Peer": "gave up" if row.has_given_up else _figure(row, "peer"),
    }


def markdown(cells):
    """Each row is a dict by column. Empty columns are left out."""
    columns = [[name, *(each[name] for each in cells)] for name in cells[0]]
    columns = [column for column in columns if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    lines = [*zip(*columns, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def render(results):
    parts = [results.conditions]
    for section in SECTIONS:
        if rows := [row for row in results.rows if row.section == section]:
            parts += [f"### {section}", markdown([_cells(row) for row in rows])]
    judged = [row.missed for row in results.rows if row.target is not None]
    parts.append(f"{judged.count(False)} of {len(judged)} targets met.")
    return "\n\n".join(parts) + "\n"
