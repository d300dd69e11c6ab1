"""Puts the last run's tables into README.md, and its chart into docs/: `make bench-docs`."""

import sys

from support import paths

from . import chart, peers, results, table

PAGE = paths.REPOSITORY / "docs/performance.md"
TABLES = paths.TESTS / "bench/README.md"


def replace(page, name, text):
    begin, end = (f"<!-- make bench-docs: {name} {edge} -->\n" for edge in ("begin", "end"))
    before, rest = page.split(begin)
    return f"{before}{begin}{text}{end}{rest.split(end)[1]}"


def main():
    if not results.FILE.exists() or not (last := results.Results.load()).is_complete:
        return "the docs take a whole run: run make bench without ROWS, SCALE or QUICK"
    TABLES.write_text(replace(TABLES.read_text(), "results", table.render(last)))
    image = "![How many times smaller or faster envd is than each](peers.svg)"
    PAGE.write_text(replace(PAGE.read_text(), "peers", f"{peers.table()}\n\n{image}\n"))
    PAGE.with_name("peers.svg").write_text(peers.picture())
    PAGE.with_suffix(".svg").write_text(chart.render(last))
    return 0


if __name__ == "__main__":
    sys.exit(main())
