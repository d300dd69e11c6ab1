"""The process in which one version of the Python SDK runs scenarios. See python_sdk.py."""

import ast
import inspect
import os
import pickle
import sys
import tempfile
import traceback
import types
from pathlib import Path

import e2b
from _pytest.assertion.rewrite import rewrite_asserts

from . import linux, paths
from .blocking import Blocking


def load_test_module(file):
    """Loads a test file under pytest's name for it, with asserts that explain themselves."""
    source = Path(file).read_bytes()
    tree = ast.parse(source, file)
    rewrite_asserts(tree, source, file)
    name = ".".join(Path(file).relative_to(paths.TESTS).with_suffix("").parts)
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = file
    exec(compile(tree, file, "exec"), vars(module))
    return module


def create_sandbox(sdk):
    kind = Blocking(e2b.AsyncSandbox) if sdk.is_async else e2b.Sandbox
    return kind() if sdk.is_legacy and not sdk.is_async else kind.create()


def run(file, pickled_scenario):
    module = load_test_module(file)
    scenario = pickle.loads(pickled_scenario)
    with open(scenario.network, "rb") as network:
        linux.setns(network.fileno())
    os.environ.update(scenario.environment)
    function = getattr(module, scenario.function)
    available = scenario.arguments | {"e2b": e2b, "sbx": create_sandbox(scenario.sdk)}
    function(**{name: available[name] for name in inspect.signature(function).parameters})


def run_in_fork(job):
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as failure:
        pid = os.fork()
        if pid == 0:
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
            try:
                run(*job)
            except BaseException:
                traceback.print_exc(file=failure)
            finally:
                failure.flush()
                sys.stdout.flush()
                os._exit(0)
        if status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]):
            failure.write(f"the SDK's process ended with {status}")
        output.seek(0)
        failure.seek(0)
        return output.read(), failure.read()


def main():
    while sys.stdin.buffer.peek(1):
        pickle.dump(run_in_fork(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
