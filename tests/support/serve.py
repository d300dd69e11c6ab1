"""Runs the daemon in a throw-away root, on the machine's network: `make run`, as root.

usage: python3 -m support.serve FLAG...
"""

import contextlib
import signal
import sys

from . import paths
from .flags import confined_flags
from .sandbox import Sandbox


def main(flags):
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.closing(Sandbox(None)) as sandbox:
        sandbox.install(paths.BINARIES["release"], paths.INSTALLED)
        return sandbox.popen([paths.INSTALLED, *confined_flags(flags)]).wait()
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
