"""What the test suites share. docs/testing.md is the manual."""

import sys

from . import paths

# The guest and the proxy are those of rootfs/boot.
sys.path.append(str(paths.REPOSITORY))
