"""What the Markdown files and the manual pages refer to: links, files, tests and flags."""

import re
import subprocess

import pytest

from manual.pages import FENCED, PAGES
from support import paths

ROOT = paths.REPOSITORY
TOP = ["docs", "envd", "proto", "rootfs", "scripts", "tests", "third_party"]
FILES = sorted(
    file.relative_to(ROOT) for top in TOP for file in [ROOT / top, *ROOT.glob(f"{top}/**/*")]
)
MARKDOWN = ["README.md", *(str(file) for file in FILES if file.suffix == ".md")]


def prose(file):
    return FENCED.sub("", file.read_text())


def anchors(file):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(file), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def links(file):
    return re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub("`[^`]*`", "", prose(file)))


@pytest.mark.parametrize("name", MARKDOWN)
def test_each_link_leads_somewhere(name):
    def is_broken(link):
        path, _, anchor = link.partition("#")
        target = (ROOT / name).parent / path if path else ROOT / name
        return not target.exists() or (anchor and anchor not in anchors(target))

    assert list(filter(is_broken, links(ROOT / name))) == []


@pytest.mark.parametrize("name", MARKDOWN)
def test_each_file_that_is_named_exists(name):
    """A path may leave out its beginning, as process/start.c does."""
    text = (ROOT / name).read_text()
    named = re.findall(rf"(?<![\w/.-])((?:{'|'.join(TOP)})/[\w/.*-]*[\w/*])", text)
    named += re.findall(r"`(?!build/)(\w[\w/-]*(?:\.[ch]|/))`", text)
    assert [path for path in named if not any(file.match(path) for file in FILES)] == []


def test_the_readme_lists_every_page():
    manuals = [f"docs/{each.name}" for each in ROOT.glob("docs/*.[1-8]")]
    table = (ROOT / "README.md").read_text().partition("\n## Manual\n")[2]
    assert [page for page in PAGES[1:] + manuals if f"]({page})" not in table] == []


def test_each_test_that_the_threat_model_names_exists():
    named = set(re.findall(r"`(test_\w+)`", (paths.TESTS / "threat-model.md").read_text()))
    sources = "".join(file.read_text() for file in ROOT.glob("tests/**/*test_*.py"))
    assert len(named) > 20
    assert named - set(re.findall(r"^def (test_\w+)", sources, re.MULTILINE)) == set()


def entries(page):
    """The head of each entry in a manual page's lists, as it is shown."""
    heads = re.findall(r"^\.It (?:Fl|Cm) .*", (ROOT / "docs" / page).read_text(), re.MULTILINE)
    source = "\n".join([".Dd", ".Sh A", ".Bl -item", *(f".It\n.{each[4:]}" for each in heads)])
    shown = subprocess.check_output(["mandoc", "-Tascii", "-Owidth=200"], input=source, text=True)
    return re.findall(r"^ +(\S.*)", re.sub(".\b", "", shown), re.MULTILINE)


def options(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text))


@pytest.mark.release_only
def test_envd_8_has_each_flag_and_subcommand(daemon, sandbox):
    def words(usage):
        return re.findall(r"[\w|=-]+", usage.lower().replace(" | ", "|"))

    flags, subcommands = sandbox.sh("envd -isnotfc -help 2>&1").split("as a client")
    listed = entries("envd.8")
    assert [each.split()[0] for each in listed if each.startswith("-")] == re.findall(
        r"^  (-\S+)", flags, re.MULTILINE
    )
    assert [words(each) for each in listed if not each.startswith("-")] == [
        words(each) for each in re.findall(r"^  envd (.*)", subcommands, re.MULTILINE)
    ]


@pytest.mark.parametrize("tool", ["bake", "boot"])
def test_a_tools_page_has_each_option(tool):
    usage = subprocess.check_output([ROOT / "rootfs" / tool, "--help"], text=True)
    expected = options(usage.partition("\n\n")[0]) - {"-h"}
    assert options(" ".join(entries(f"envd-{tool}.1"))) == expected
