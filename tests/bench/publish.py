"""Puts the last run's tables and chart into docs/: `make bench-docs`."""

import sys

from support import paths

from . import chart, results, table

PAGE = paths.REPOSITORY / "docs/performance.md"
BEGIN, END = "<!-- make bench-docs: begin -->\n", "<!-- make bench-docs: end -->\n"


def main():
    if not results.FILE.exists() or not (last := results.Results.load()).is_complete:
        return "the docs take a whole run: run make bench without ROWS, SCALE or QUICK"
    before, rest = PAGE.read_text().split(BEGIN)
    _, after = rest.split(END)
    image = "![Each result as a share of its target](performance.svg)"
    PAGE.write_text(f"{before}{BEGIN}{image}\n\n{table.render(last)}{END}{after}")
    PAGE.with_suffix(".svg").write_text(chart.render(last))
    return 0


if __name__ == "__main__":
    sys.exit(main())
