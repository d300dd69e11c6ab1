"""The stand-in control plane, for a sandbox that is a real guest and has a life cycle."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from rootfs.control_plane import not_found

from support.control_plane import ControlPlane

from .machine import now


class Orchestrator(ControlPlane):
    """As in E2B, a sandbox starts from a snapshot, and a paused one is nothing but a snapshot."""

    def __init__(self, guest, base_template):
        super().__init__(guest.client)
        self._guest = guest
        self._templates = {"base": base_template}
        self._paused = None
        self._bad_gateway = None

    def routes(self):
        return [
            *super().routes(),
            ("POST", "/sandboxes/([^/]+)/pause", self.pause),
            ("POST", "/sandboxes/([^/]+)/snapshots", self.create_snapshot),
        ]

    def initialize(self, **fields):
        super().initialize(timestamp=now(), **fields)

    def create(self, request):
        if request["templateID"] not in self._templates:
            return not_found(request["templateID"])
        self._start(self._templates[request["templateID"]])
        return super().create(request)

    def connect(self, request, sandbox_id):
        if self._paused:
            self._start(self._paused)
            self.initialize()
        elif self._bad_gateway:
            return not_found(sandbox_id)
        return super().connect(request, sandbox_id)

    def pause(self, _request, _sandbox_id):
        self._paused = self._guest.snapshot()
        self._stop()
        return 204, None

    def create_snapshot(self, _request, _sandbox_id):
        name = f"snapshot{len(self._templates)}"
        self._templates[name] = self._guest.snapshot()
        self._guest.resume()
        self.initialize()
        return 201, {"snapshotID": name, "names": []}

    def kill(self, request, sandbox_id):
        self._paused = None
        self._stop()
        return super().kill(request, sandbox_id)

    def close(self):
        self._free_the_port()
        super().close()

    def _start(self, snapshot):
        self._free_the_port()
        self._paused = None
        self._guest.restore(snapshot)

    def _stop(self):
        self._guest.kill()
        if not self._bad_gateway:
            address = (self.client.host, self.client.port)
            self._bad_gateway = ThreadingHTTPServer(address, _BadGateway)
            threading.Thread(target=self._bad_gateway.serve_forever, args=[0.01]).start()

    def _free_the_port(self):
        if self._bad_gateway:
            self._bad_gateway.shutdown()
            self._bad_gateway.server_close()
            self._bad_gateway = None


class _BadGateway(BaseHTTPRequestHandler):
    """What E2B's proxy says for a sandbox that is not running."""

    def do_GET(self):
        self.send_error(502)

    def log_message(self, *_):
        pass
