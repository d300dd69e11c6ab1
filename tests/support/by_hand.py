"""Starts the daemon in a sandbox as the tests do, and runs a command or a shell beside it.

The command is on the sandbox's network, where the daemon is localhost:49983, and its environment
points the SDKs and the CLI at a stand-in control plane. All is thrown away when it ends.
"""

import argparse
import contextlib
import os
import shlex
import signal
import subprocess
import sys

from . import paths
from .control_plane import ControlPlane
from .daemon import Daemon
from .network import Network
from .sandbox import NEEDS_ROOT, Sandbox


def parse_arguments():
    parser = argparse.ArgumentParser(prog="scripts/sandbox", description=__doc__)
    parser.add_argument("--build", choices=list(paths.BINARIES), default="release")
    parser.add_argument("--flags", type=shlex.split, default=[], help="as in --flags=-verbose")
    parser.add_argument("--wrapper", type=shlex.split, default=[], help="as in 'strace -D -f'")
    parser.add_argument("--no-daemon", action="store_true", help="only make the sandbox")
    parser.add_argument(
        "--inside", action="store_true", help="see the sandbox's files, not the machine's"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help="default: bash")
    return parser.parse_args()


def start_daemon(stack, sandbox, arguments):
    """Returns the variables that describe it."""
    daemon = Daemon(sandbox, arguments.build, *arguments.flags, wrapper=arguments.wrapper)
    stack.callback(daemon.close)
    daemon.start()
    stack.callback(lambda: sys.stderr.write(daemon.output))
    control_plane = stack.enter_context(contextlib.closing(ControlPlane(daemon.client)))
    pid = daemon.inner_pid if arguments.inside else daemon.pid
    return control_plane.environment | {"ENVD_PID": str(pid)}


def main():
    arguments = parse_arguments()
    if os.geteuid() != 0:
        return NEEDS_ROOT
    command = arguments.command or ["bash"]
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the command.
    with contextlib.ExitStack() as stack:
        network = stack.enter_context(Network().entered())
        sandbox = stack.enter_context(contextlib.closing(Sandbox(network)))
        variables = {} if arguments.no_daemon else start_daemon(stack, sandbox, arguments)
        if arguments.inside:
            variables["TERM"] = os.environ.get("TERM", "dumb")
            return sandbox.popen(command, env=variables, stdin=None, start_new_session=False).wait()
        return subprocess.call(command, env=os.environ | variables)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (AssertionError, OSError, ValueError) as error:
        sys.exit(f"scripts/sandbox: {error}")
