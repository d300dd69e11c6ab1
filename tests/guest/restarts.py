"""Ending a guest's daemon, whose supervisor should start another."""

import contextlib
import http.client

from support.connect import RpcError
from support.waiting import wait_until

_INTERRUPTED = (OSError, http.client.HTTPException, RpcError, AssertionError)


def run_unanswered(guest, command):
    """Starts a command that takes the daemon down, perhaps before it has answered."""
    with contextlib.suppress(*_INTERRUPTED):
        guest.client.start(command).close()


def daemon_pid(guest):
    """Fails if more than one process has the name."""
    return int(guest.sh("pidof envd"))


def restart_daemon(guest, signal="TERM"):
    """As E2B's template builder does it."""
    old = daemon_pid(guest)
    run_unanswered(guest, f'kill -{signal} "$(pidof envd)"')

    def has_restarted():
        with contextlib.suppress(*_INTERRUPTED):
            return daemon_pid(guest) != old

    wait_until(has_restarted, "a new daemon", timeout=60)
