"""The blocks for programs that the tests do not have: a cluster, Firecracker and E2B's Embed."""

import json
import subprocess

import pytest
import yaml
from rootfs.envd_boot import qemu

from containers.test_pod import POD, start_pod, volumes, wait_for_probes  # noqa: F401 (fixtures)
from manual.pages import takes
from support import paths

pytestmark = pytest.mark.heavy


@takes("docs/containers.md", commands="kubectl")
def test_kubernetes(start_pod, volumes, tmp_path_factory, commands):  # noqa: F811
    """The other lines run, beside the pod under runc. kubectl's must agree with the manifest."""
    make_token, *kubectl, call = commands.text.splitlines()
    manifest = yaml.safe_load((paths.REPOSITORY / "rootfs/envd-pod.yaml").read_text())
    pod, port = manifest["metadata"]["name"], POD["containers"][0]["ports"][0]["containerPort"]
    (secret,) = [each["secret"]["secretName"] for each in POD["volumes"] if "secret" in each]
    assert kubectl == [
        f"kubectl create secret generic {secret} --from-file=token",
        "kubectl apply -f rootfs/envd-pod.yaml",
        f"kubectl wait --for=condition=Ready pod/{pod}",
        f"kubectl port-forward pod/{pod} {port} &",
    ]

    directory = tmp_path_factory.mktemp("home")
    subprocess.run(make_token, shell=True, cwd=directory, check=True)
    assert (directory / "token").stat().st_mode & 0o777 == 0o600
    (volumes / "token/token").write_text((directory / "token").read_text())
    with start_pod("runc"):
        wait_for_probes()
        assert subprocess.check_output(call, shell=True, cwd=directory).startswith(b"root:x:0:")


@takes("docs/virtual-machines.md", configuration="boot-source")
@takes("docs/services.md", arguments="init=")
def test_firecracker(configuration, arguments):
    """It is JSON, and both pages give the addresses that the daemon's guests have."""
    expected = f"ip={qemu.GUEST_ADDRESS}::{qemu.HOST_ADDRESS}:255.255.255.252::eth0:off"
    assert expected in json.loads(configuration.text)["boot-source"]["boot_args"].split()
    assert expected in arguments.text.split()


@takes("docs/templates.md", install="sudo install", override="orchestrator:")
def test_embed(install, override):
    """It is YAML, and names the file that the step before installs."""
    variables = yaml.safe_load(override.text)["services"]["orchestrator"]["environment"]
    assert variables == {"HOST_ENVD_PATH": install.text.split()[-1]}
