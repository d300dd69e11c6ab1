"""Fixtures for the real clients. A test that takes sbx runs inside each Python SDK in turn."""

import contextlib
import inspect

import pytest

from support.control_plane import DEBUG_MODE, ControlPlane
from support.javascript import Cli, Node
from support.python_sdk import Scenario, Sdk, Workers

DEFAULT_SDKS = ["latest-sync", "latest-async", "2.31.0-sync", "2.31.0-async"]


def pytest_generate_tests(metafunc):
    if "sbx" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker("sdks")
    names = marker.args if marker else DEFAULT_SDKS
    # The daemon sees much the same from each, so the first is enough for the sanitizers.
    cases = [
        pytest.param(Sdk.named(name), id=name, marks=[pytest.mark.release_only] if index else [])
        for index, name in enumerate(names)
    ]
    metafunc.parametrize("sdk", cases)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    run = pyfuncitem.funcargs.get("sbx")
    if run is None:
        return None
    names = inspect.signature(pyfuncitem.function).parameters.keys() - {"sbx", "e2b"}
    output, failure = run({name: pyfuncitem.funcargs[name] for name in names})
    print(output, end="")
    if failure:
        pytest.fail(failure, pytrace=False)
    return True


@pytest.fixture
def control_plane(client):
    with contextlib.closing(ControlPlane(client)) as control_plane:
        yield control_plane


@pytest.fixture(scope="session")
def python_sdk_workers():
    with contextlib.closing(Workers()) as workers:
        yield workers


@pytest.fixture
def sbx(request, sdk, python_sdk_workers, control_plane, network):
    """In the test, the SDK's Sandbox. Here, the means to run the test in the SDK's process."""
    environment = control_plane.environment
    if sdk.is_legacy:
        environment |= DEBUG_MODE
    else:
        control_plane.initialize()  # So that the test's copy of client has the token.
    file, function = str(request.path), request.function.__name__
    return lambda arguments: python_sdk_workers.run(
        Scenario(sdk, file, function, arguments, environment, network.path)
    )


@pytest.fixture
def e2b():
    """In the test, the SDK's module."""


@pytest.fixture
def node(control_plane, tmp_path):
    return Node(tmp_path, control_plane.environment)


@pytest.fixture
def cli(node, control_plane):
    control_plane.initialize()
    return Cli(node, control_plane.sandbox_id)
