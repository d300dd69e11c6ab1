"""The released binaries, which make test-released builds."""

from support import paths

# The first reads the handover's schemas up to 3, as E2B's 0.10.2 does.
FIRST, LAST = (paths.REPOSITORY / f"build/released/{each}/envd" for each in ("827c280", "96683da"))
