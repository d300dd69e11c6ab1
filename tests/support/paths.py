"""Where the project's builds and the installed clients are."""

import os
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
TESTS = REPOSITORY / "tests"
BINARIES = {"release": REPOSITORY / "build/envd", "asan": REPOSITORY / "build/asan/envd"}
INSTALLED = "/usr/bin/envd"  # In a sandbox.

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "envd"
NODE = CACHE / "node/bin/node"
JAVASCRIPT_CLIENTS = CACHE / "javascript"
PYTHON_SDKS = CACHE / "python-sdk"

# Holds each sandbox's /home, which needs a disk filesystem with user attributes.
SCRATCH = Path(os.environ.get("ENVD_TEST_SCRATCH", "/var/tmp"))
