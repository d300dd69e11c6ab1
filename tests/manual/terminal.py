"""A shell or a Python, in a Sandbox's checkout, that is given one example after another."""

import os
import re
import signal
import subprocess
import tempfile

from support.waiting import wait_until

CHECKOUT = "/home/user/envd"

# Each reads the name of a file, runs it with all output going to stderr, and answers with a line.
_SHELL = """
exec 3<&0 4>&1 </dev/null >&2
set -eo pipefail
while read -r -u 3 example; do . "$example" 3<&- 4>&-; echo >&4; done
"""
_PYTHON = """
import sys
sys.stdout, names = sys.stderr, {}
for line in sys.stdin:
    exec(open(line.strip()).read(), names)
    print(file=sys.__stdout__)
"""
COMMANDS = {
    "sh": ["bash", "-c", _SHELL],
    "py": ["bash", "-c", '. build/sandbox.env; exec build/venv/bin/python -uc "$0"', _PYTHON],
}
# curl exits with 0 whatever the answer, so it is told to show each status.
_CURLRC = 'no-progress-meter\nwrite-out = "%{stderr}\\n[status %{http_code}]\\n"\n'


class Terminal:
    """Its user is an ordinary one. What an example defines, the next can use."""

    def __init__(self, sandbox, language="sh", env=None):
        self._sandbox = sandbox
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (__exit__ closes it)
        sandbox.write("/home/user/.curlrc", _CURLRC)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._process = sandbox.popen(
            COMMANDS[language], "user", env, cwd=CHECKOUT, bufsize=0, **pipes
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Types Ctrl-C, for an example that is still going."""
        with self._log, self._process.stdout:
            self._process.stdin.close()
            if self._process.poll() is None:
                os.killpg(self._process.pid, signal.SIGINT)
            print(self.output[-20_000:])
            self._process.wait(60)

    @property
    def output(self):
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), size, 0).decode(errors="replace").replace("\r", "")

    def run(self, block):
        """Runs an example, which must succeed and print what it says. Returns its output."""
        before = len(self.output)
        self._type(block.text)
        assert self._process.stdout.readline(), f"{block} failed"
        output = self.output[before:]
        lines = (line.strip() for line in output.splitlines())
        for line in block.stated_output:
            assert line in lines, f"{block} did not print {line!r} in its turn"
        for status in re.findall(r"\[status ([45]\d\d)\]", output):
            assert status in " ".join(block.stated_output), f"{block} got the status {status}"
        return output

    def serve(self, commands, ready, timeout=240):
        """Runs commands of which the last goes on until Ctrl-C, and waits for it to print ready."""
        self._type(commands)
        wait_until(lambda: ready in self.output or self._process.poll() is not None, ready, timeout)
        assert self._process.poll() is None, f"{commands} failed"

    def _type(self, text):
        file = f"/tmp/example-{id(self)}"
        self._sandbox.write(file, text)
        self._process.stdin.write(f"{file}\n".encode())
