"""What services must do wherever the daemon is process 1: in a container, or in a guest.

A place has sh(command), which runs as root, and log(), which is the daemon's output.
"""

import json
import re

from support.waiting import wait_until


def files(server, user="root"):
    """The server must listen on port 8000, and write a line for each request."""
    services = [
        "echo $(id -un) $PWD; sleep 7001 & exec sleep 7002",
        "nosuch",
        server,
        "bash /etc/farewell; true",
    ]
    flags = [f"-user={user} -workdir=/tmp", *(f"-start '{each}'" for each in services)]
    return {
        "/etc/envd/flags": "\n".join(flags),
        "/etc/farewell": (
            "trap 'sleep 4; echo farewell; exit' TERM; trap 'echo hup' HUP\n"
            "echo ready; sleep 1000 & wait\n"
        ),
    }


def http(place, port, path, body=None):
    """The whole reply, or "" if there is none. Not every place has curl."""
    head = f"{'GET' if body is None else 'POST'} {path} HTTP/1.1\\r\\nHost: localhost\\r\\n"
    head += f"Content-Type: application/json\\r\\nContent-Length: {len(body or '')}\\r\\n"
    request = f"{head}Connection: close\\r\\n\\r\\n{body or ''}".replace('"', '\\"')
    script = f'exec 3<>/dev/tcp/127.0.0.1/{port} && printf "{request}" >&3 && cat <&3'
    return place.sh(f"bash -c '{script}' 2>/dev/null; true")


def call(place, method, **request):
    reply = http(place, 49983, f"/process.Process/{method}", json.dumps(request))
    return json.loads(reply[reply.index("{") :]) if " 200 " in reply else {}


def listed(place, tag):
    everything = call(place, "List").get("processes", [])
    return next((each["pid"] for each in everything if each.get("tag") == tag), None)


def count_sleepers(place, seconds):
    """Counted here, since a grep for the number could find itself."""
    arguments = place.sh("cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' '\\n'; true")
    return arguments.splitlines().count(str(seconds))


def wait_for_line(place, pattern, count=1):
    wait_until(lambda: len(re.findall(pattern, place.log())) >= count, f"{pattern!r} in the log")


def check_crash_of_a_service(place, user, count):
    """It comes back as it first was, and without the child that it left."""
    wait_until(lambda: count_sleepers(place, 7001) == count_sleepers(place, 7002) == 1)
    place.sh(f"kill -KILL {listed(place, 'service-1')}")
    wait_for_line(place, f"service-1: {user} /tmp", count)
    wait_until(lambda: count_sleepers(place, 7002) == 1)
    wait_until(lambda: count_sleepers(place, 7001) == 1)


def check_restarts(place, crash_daemon, user="root"):
    wait_for_line(place, "service-2: .*nosuch: command not found")
    wait_for_line(place, "service-4: ready")
    other = json.dumps({"defaultUser": "user" if user == "root" else "root", "defaultWorkdir": "/"})
    assert " 204 " in http(place, 49983, "/init", other)
    check_crash_of_a_service(place, user, 2)

    wait_until(lambda: http(place, 8000, "/before"), "the server")
    server = listed(place, "service-3")
    crash_daemon()
    assert wait_until(lambda: listed(place, "service-3"), "the next daemon") == server
    assert " 404 " in http(place, 8000, "/after")
    wait_for_line(place, "service-3: .*/after")
    check_crash_of_a_service(place, user, 3)

    call(place, "SendSignal", process={"tag": "service-3"}, signal="SIGNAL_SIGKILL")
    wait_until(lambda: not listed(place, "service-3"), "the server to end")
    assert http(place, 8000, "/") == ""
    assert listed(place, "service-4")


def check_log_after_shutdown(place):
    assert "service-4: farewell" in place.log()
    assert "service-4: hup" not in place.log()
    assert "service-3 failed" not in place.log()
