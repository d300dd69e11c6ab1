"""Upgrades and restarts in the midst of the soak's load."""

import base64
import contextlib
import itertools
import threading

from api.process.test_resume import resume
from api.upgrade.helpers import init_after_upgrade, upgrade

KINDS = ["upgrade", "kill", "upgrade", "upgrade", "terminate"]


class Host:
    """Disrupts the daemon, and tells clients whether that explains a failure of theirs."""

    def __init__(self, daemon, token):
        self._daemon = daemon
        self._client = daemon.client.using(token=token, timeout=120)
        self._lock = threading.Lock()
        self.made = []

    def count(self):
        """How many disruptions there have been, once none is under way."""
        with self._lock:
            return len(self.made)

    def disrupt(self, kind=None):
        kind = kind or KINDS[len(self.made) % len(KINDS)]
        with self._lock:
            self.made.append(kind)
            if kind == "upgrade":
                self._upgrade()
            else:
                self._restart(kind)

    def _restart(self, kind):
        getattr(self._daemon.process, kind)()
        assert self._daemon.wait() == {"kill": -9, "terminate": 0}[kind]
        self._daemon.start()
        self._client.init(accessToken=self._client.token)

    def _upgrade(self):
        """Nothing may be lost, and a process that writes all the while must lose no line."""
        client = self._client
        script = "for ((i = 0; ; i++)); do echo $i; read -t .01; done"
        client.start(script, tag="witness").close()
        upgrade(client)
        outcome = init_after_upgrade(client)
        assert not any(outcome[name] for name in ["failed", "procs_failed", "retained_failed"])

        (pid,) = (e["pid"] for e in client.call("List")["processes"] if e.get("tag") == "witness")
        with contextlib.closing(resume(client, pid, 0)) as stream:
            events = (response["event"] for response in itertools.islice(stream, 1, 4))
            lines = b"".join(base64.b64decode(event["data"]["stdout"]) for event in events).split()
        assert lines == [b"%d" % number for number in range(len(lines))]
        client.call("SendSignal", {"process": {"pid": pid}, "signal": "SIGNAL_SIGKILL"})
