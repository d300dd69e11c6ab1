"""The fenced blocks of the README and the manual, and which tests take them."""

import importlib
import re
import textwrap
from dataclasses import dataclass

import pytest

from support import paths

PAGES = ["README.md", *sorted(f"docs/{each.name}" for each in paths.REPOSITORY.glob("docs/*.md"))]
FENCED = re.compile(r"^ *(```+|~~~+)([^\n]*)\n(.*?)^ *\1$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def stated_output(self):
        """The lines that its comments say it prints."""
        return re.findall(r"# prints (.*)", self.text)


def blocks(page):
    text = (paths.REPOSITORY / page).read_text()
    return [
        Block(page, text.count("\n", 0, each.start()) + 1, each[2], textwrap.dedent(each[3]))
        for each in FENCED.finditer(text)
    ]


def takes(page, **phrases):
    """Gives a test, as each named argument, the page's one block that holds that phrase."""
    found = []
    for phrase in phrases.values():
        matches = [block for block in blocks(page) if phrase in block.text]
        assert len(matches) == 1, f"{len(matches)} blocks of {page} hold {phrase!r}"
        found += matches
    return pytest.mark.parametrize(list(phrases), [pytest.param(*found, id=page)])


def taken():
    """The blocks that some test takes, in any suite."""
    for file in paths.TESTS.glob("**/*test_*.py"):
        if "@takes(" in file.read_text():
            name = ".".join(file.relative_to(paths.TESTS).with_suffix("").parts)
            for key, test in vars(importlib.import_module(name)).items():
                if key.startswith("test_"):
                    yield from _arguments(test)


def _arguments(test):
    for mark in getattr(test, "pytestmark", []):
        for row in mark.args[1] if mark.name == "parametrize" else []:
            yield from (each for each in getattr(row, "values", []) if isinstance(each, Block))
