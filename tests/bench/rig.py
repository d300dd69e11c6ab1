"""One daemon in a sandbox of its own, with the means to drive it."""

import contextlib
import itertools
import subprocess

from api.host.mocks import Metadata
from support.client import DEFAULT_PORT
from support.connect import envelope
from support.daemon import Daemon
from support.messages import Method
from support.network import GUEST_ADDRESS, Network
from support.sandbox import Sandbox
from support.waiting import wait_until

from . import results

LOOPBACK = "127.0.0.1"
PORT = DEFAULT_PORT
NGINX_PORT = 8000
DRIVER = "/usr/local/bin/bench-driver"
DRIVER_TIMEOUT = 300
TOKEN = "0" * 64

NGINX_CONFIGURATION = f"""
daemon off;
master_process off;
pid /run/nginx.pid;
events {{}}
http {{
    access_log off;
    sendfile on;
    keepalive_requests 100000000;
    server {{
        listen {NGINX_PORT};
        root /;
        location = /health {{ return 204; }}
        location = /logs {{ return 204; }}
        location = /status {{ stub_status; }}
        location /filesystem.Filesystem/ {{ return 200 '{{"entry":{{}}}}'; }}
    }}
}}
"""


class Rig:
    """column is "envd" or "peer". Both are started in the same way, and neither gets /init.

    A hosted rig is ours alone. It has a token, a metadata service, and nginx as its log collector.
    """

    def __init__(self, column, binary, is_hosted=False):
        self.column = column
        self.binary = binary
        self._serial = itertools.count()
        self._nginx = None
        self._status_calls = 0
        self._token = TOKEN if is_hosted else None
        with contextlib.ExitStack() as stack:
            self.network = stack.enter_context(contextlib.closing(Network()))
            self.network.ip(f"address add {GUEST_ADDRESS}/32 dev lo")
            self.sandbox = stack.enter_context(contextlib.closing(Sandbox(self.network)))
            self.sandbox.install(results.DIRECTORY / "driver", DRIVER)
            self._stack = stack
            with self.network.entered():
                flags = [f"-mmds-addr={self._start_host()}"] if is_hosted else []
                self.daemon = Daemon(self.sandbox, None, *flags, binary=binary).start()
                if is_hosted:
                    self.daemon.client.init(accessToken=TOKEN)
            self._stack = stack.pop_all()

    def _start_host(self):
        self.start_nginx()
        metadata = self._stack.enter_context(Metadata())
        metadata.publish(token=TOKEN, address=f"http://{LOOPBACK}:{NGINX_PORT}/logs")
        return metadata.address

    def records_collected(self):
        with self.client() as client:
            status = client.using(port=NGINX_PORT).get("/status").text
        self._status_calls += 1
        return int(status.splitlines()[2].split()[2]) - self._status_calls

    def restart(self):
        """For a peer that is still busy with work that was given up."""
        self.daemon.process.kill()
        self.daemon.wait()
        with self.network.entered():
            self.daemon.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def fresh(self):
        """The same binary, in a new rig that is not hosted."""
        return Rig(self.column, self.binary)

    @contextlib.contextmanager
    def client(self):
        """For set-up that is not timed."""
        with self.network.entered():
            yield self.daemon.client.using(user="root")

    def unused_path(self, parent):
        return f"{parent}/{next(self._serial)}"

    def file(self, content):
        path = self.unused_path("/run/bench")
        self.sandbox.write(path, content)
        return path

    def request(self, method, target, headers=None, body=b""):
        """A file that holds an HTTP request."""
        headers = {"Host": "localhost", "Content-Length": len(body), **(headers or {})}
        headers |= {"X-Access-Token": self._token} if self._token else {}
        lines = [f"{method} {target} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
        return self.file("\r\n".join(lines).encode() + body)

    def rpc(self, name, message, stream=False, headers=None):
        """A file that holds a Connect call in JSON, as root."""
        method = Method(name)
        body = method.encode(message, "json")
        headers = {
            "Authorization": "Basic cm9vdDo=",
            "Content-Type": "application/connect+json" if stream else "application/json",
            **(headers or {}),
        }
        return self.request("POST", method.path, headers, envelope(body) if stream else body)

    def start_request(self, command, headers=None, **fields):
        process = {"cmd": command[0], "args": command[1:]}
        message = {"process": process, "stdin": False, **fields}
        return self.rpc("Start", message, stream=True, headers=headers)

    def health_request(self):
        return self.request("GET", "/health", {"Connection": "close"})

    def start_driver(self, *arguments, **options):
        command = [DRIVER, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return self.sandbox.popen(command, text=True, **pipes, **options)

    def drive(self, *arguments):
        """Runs one of the driver's commands, and returns its figures."""
        return figures(self.start_driver(*arguments))

    @contextlib.contextmanager
    def server(self, port, *command):
        """Runs a command, once it listens on the port, for the length of the block."""
        with self.sandbox.popen([*map(str, command)]) as process:
            try:
                self.await_listener(f":{port}")
                yield process
            finally:
                process.kill()

    def start_nginx(self):
        """Returns the pid of the rig's one worker, which serves files and fixed replies."""
        if self._nginx is None:
            self.sandbox.sh("mkdir -p /var/lib/nginx")
            command = ["nginx", "-e", "stderr", "-c", self.file(NGINX_CONFIGURATION)]
            self._nginx = self._stack.enter_context(self.server(NGINX_PORT, *command))
        return self._nginx.pid

    def await_listener(self, endpoint):
        wait_until(lambda: self.sandbox.sh(f"ss -Hltn src {endpoint}"), f"a listener on {endpoint}")


def figures(driver):
    try:
        output, errors = driver.communicate(timeout=DRIVER_TIMEOUT)
    finally:
        driver.kill()
    if driver.returncode != 0:
        raise RuntimeError(f"{' '.join(driver.args)} ended with {driver.returncode}: {errors}")
    return [float(word) for word in output.split()]
