"""Each page's examples, in order, with `make run` going. README.md here has the rules."""

import contextlib
import re

import pytest

from manual.pages import FENCED, PAGES, blocks, taken
from manual.terminal import COMMANDS, Terminal
from support import paths

pytestmark = pytest.mark.heavy

TAKEN = set(taken())
EXAMPLES = {page: [block for block in blocks(page) if block not in TAKEN] for page in PAGES}


def without_pids(text):
    return re.sub(r'"pid":\d+', "", text)


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLES[page]])
def test_the_examples(make_run, page):
    terminals, output = {}, ""
    with contextlib.ExitStack() as stack:
        for block in EXAMPLES[page]:
            if block.language in COMMANDS:
                if block.language not in terminals:
                    terminal = Terminal(make_run[0], block.language)
                    terminals[block.language] = stack.enter_context(terminal)
                output += terminals[block.language].run(block)
            else:
                is_printed = without_pids(block.text.strip()) in without_pids(output)
                assert is_printed, f"no example prints {block}, and no test takes it"


def test_no_block_is_overlooked():
    for page in PAGES:
        prose = FENCED.sub("", (paths.REPOSITORY / page).read_text())
        assert not re.search(r"```|~~~|\n\n {4}", prose), f"{page} has a block that is not fenced"
