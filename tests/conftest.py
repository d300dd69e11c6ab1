"""The fixtures and rules of every pytest suite. docs/testing.md is the manual."""

import contextlib
import os

import pytest

pytest.register_assert_rewrite("support")

from support import paths  # noqa: E402
from support.daemon import Daemon  # noqa: E402
from support.network import Network, Peer  # noqa: E402
from support.sandbox import NEEDS_ROOT, Sandbox  # noqa: E402

HEAVY_TIMEOUT = 300

_DAEMONS = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--build", choices=list(paths.BINARIES), help="test one build, not both")


def pytest_configure():
    if os.geteuid() != 0:
        raise pytest.UsageError(NEEDS_ROOT)


def pytest_collection_modifyitems(config, items):
    kept, dropped = [], []
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        build = parameters.get("build", "release")
        heavy = item.get_closest_marker("heavy")
        if heavy and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(HEAVY_TIMEOUT))
        suitable = build == "release" or not (heavy or item.get_closest_marker("release_only"))
        wanted = suitable and config.getoption("build") in (None, build)
        (kept if wanted else dropped).append(item)
    items[:] = kept
    config.hook.pytest_deselected(items=dropped)


def _refuse_skip_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        vars(report).pop("wasxfail", None)
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped test: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _refuse_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item, call):
    report = _refuse_skip_in_ci((yield))
    if report.failed and call.when == "call":
        for daemon in item.stash.get(_DAEMONS, []):
            report.sections.append(("The daemon's output", daemon.output[-20_000:]))
    return report


@pytest.fixture(params=list(paths.BINARIES))
def build(request):
    """Runs the test once for each build: "release" and "asan"."""
    binary = paths.BINARIES[request.param]
    if not binary.exists():
        pytest.fail(f"run make {binary.relative_to(paths.REPOSITORY)} first", pytrace=False)
    return request.param


@pytest.fixture
def network():
    """Moves the test, with the threads and processes that it starts, to a network of its own."""
    with contextlib.closing(Network()) as network, network.entered():
        yield network


@pytest.fixture
def peer(network):
    """The host's network, joined to the test's by a veth pair."""
    with contextlib.closing(Peer(network)) as peer:
        yield peer


@pytest.fixture
def sandbox(network):
    with contextlib.closing(Sandbox(network)) as sandbox:
        yield sandbox


@pytest.fixture
def start_daemon(request, build, sandbox):
    """start_daemon(*flags, wait=True, **options) returns a Daemon, which is checked at the end."""
    with contextlib.ExitStack() as stack:

        def start(*flags, wait=True, **options):
            daemon = Daemon(sandbox, build, *flags, **options)
            stack.callback(daemon.close)
            request.node.stash.setdefault(_DAEMONS, []).append(daemon)
            return daemon.start(wait)

        yield start


@pytest.fixture
def daemon(request, start_daemon):
    """A fresh daemon that has had no /init."""
    marker = request.node.get_closest_marker("daemon", pytest.mark.daemon.mark)
    return start_daemon(*marker.args, **marker.kwargs)


@pytest.fixture
def client(daemon):
    return daemon.client


@pytest.fixture(params=["json", "proto"])
def each_codec(request, client):
    """Runs the test once with client speaking each codec."""
    client.codec = request.param
    return request.param
