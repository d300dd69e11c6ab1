"""The command, mounts and privileges of rootfs/envd-pod.yaml, applied as a kubelet would."""

import contextlib
import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml

from api.upgrade.helpers import answers
from containers.runtime import Container, Setup
from containers.test_runtimes import EXPECTED
from support import paths
from support.client import Client
from support.control_plane import ControlPlane
from support.waiting import wait_until

pytestmark = pytest.mark.heavy

POD = yaml.safe_load((paths.REPOSITORY / "rootfs/envd-pod.yaml").read_text())["spec"]
(CONTAINER,) = POD["containers"]
TOKEN = "from-the-secret"
FEATURES = ["commands", "terminal", "files", "metadata", "watches"]
PROGRAM = f"""
import e2b, json
from containers import inside
sandbox = e2b.Sandbox.create()
print(json.dumps({{name: getattr(inside, name)(sandbox, e2b) for name in {FEATURES}}}))
"""
AS_A_COMMAND = """
id -un; echo $PWD $HOME $FROM_IMAGE
grep -rs from-the-[s]ecret /run /proc/*/environ /proc/*/cmdline
for directory in /app /run/e2b /home/user /tmp /var/tmp; do
    touch $directory/new 2>/dev/null && echo $directory
done
/app/set-uid-id -u
"""
SEEN_BY_A_COMMAND = "user\n/home/user /home/user yes\n/home/user\n/tmp\n/var/tmp\n1000\n"


@pytest.fixture
def volumes(tmp_path):
    """Each is a directory that all may write. A Secret's files are behind two links."""
    for volume in POD["volumes"]:
        directory = tmp_path / volume["name"]
        directory.mkdir()
        directory.chmod(0o777)
        if "secret" in volume:
            (directory / "..1").mkdir()
            (directory / "..1/token").write_text(TOKEN)
            (directory / "..1/token").chmod(volume["secret"].get("defaultMode", 0o644))
            (directory / "..data").symlink_to("..1")
            (directory / "token").symlink_to("..data/token")
    return tmp_path


@pytest.fixture
def start_pod(network, volumes):
    """The test's network stands for the pod's."""

    def adjust(configuration, root):
        shutil.copy("/usr/bin/id", root / "app/set-uid-id")
        (root / "app/set-uid-id").chmod(0o4755)
        (root / "app").chmod(0o777)

        security = CONTAINER["securityContext"]
        assert security["capabilities"]["drop"] == ["ALL"]
        capabilities = [f"CAP_{name}" for name in security["capabilities"]["add"]]
        # The machine's /usr, which the container shares, has no daemon.
        arguments = ["/envd" if each == paths.INSTALLED else each for each in CONTAINER["args"]]
        assert arguments[:2] == ["/envd", "-isnotfc"]
        configuration["root"]["readonly"] = security["readOnlyRootFilesystem"]
        configuration["process"] |= {
            "args": [*CONTAINER["command"], *arguments],
            "cwd": CONTAINER["workingDir"],
            "user": {"uid": security["runAsUser"], "gid": security["runAsGroup"]},
            "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], capabilities),
            "noNewPrivileges": not security["allowPrivilegeEscalation"],
        }
        configuration["mounts"] += [
            {
                "destination": mount["mountPath"],
                "type": "bind",
                "source": str(volumes / mount["name"]),
                "options": ["rbind", "ro" if mount.get("readOnly") else "rw"],
            }
            for mount in CONTAINER["volumeMounts"]
        ]
        for namespace in configuration["linux"]["namespaces"]:
            if namespace["type"] == "network":
                namespace["path"] = network.path

    return lambda runtime: contextlib.closing(Container(runtime, Setup(), adjust))


def wait_for_probes():
    ports = {port["name"]: port["containerPort"] for port in CONTAINER["ports"]}
    probes = [CONTAINER[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")]
    wait_until(lambda: all(answers(Client(port=ports[p["port"]]), p["path"]) for p in probes))


def test_the_pod_serves_the_sdk_and_its_commands_are_confined(start_pod):
    client = Client(token=TOKEN)
    with start_pod("runc") as container, contextlib.closing(ControlPlane(client)) as control_plane:
        wait_for_probes()
        assert Client().get("/envs").status == 401
        assert client.run(AS_A_COMMAND).stdout.decode() == SEEN_BY_A_COMMAND

        control_plane.token = TOKEN
        path = f"{paths.PYTHON_SDKS / 'latest'}:{paths.TESTS}:{paths.REPOSITORY}"
        variables = control_plane.environment | {"PATH": os.environ["PATH"], "PYTHONPATH": path}
        seen = json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM], env=variables))

        assert seen == {name: EXPECTED[name] for name in FEATURES}
        assert container.stop() == 0
        assert container.output == ""


def test_a_restarted_container_keeps_its_files_and_takes_a_new_token(start_pod, volumes):
    with start_pod("runc"):
        wait_for_probes()
        Client(token=TOKEN).upload("note", b"kept")
    (volumes / "token/token").write_text("rotated")
    with start_pod("runc"):
        wait_for_probes()
        assert Client(token=TOKEN).get("/envs").status == 401
        assert Client(token="rotated").run("cat ~/note").stdout == b"kept"


def test_under_gvisor(start_pod, volumes):
    (volumes / "tmp/script").write_text(AS_A_COMMAND)
    with start_pod("runsc") as container:
        script = "until /envd health; do sleep 0.05; done 2>/dev/null; /envd exec -- sh /tmp/script"
        assert container.sh(script) == SEEN_BY_A_COMMAND
