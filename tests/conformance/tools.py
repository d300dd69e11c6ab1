"""The programs that `make conformance` builds from go.mod."""

import os
from pathlib import Path


def tool(name):
    return Path(os.environ["ENVD_CONFORMANCE_TOOLS"], name)
