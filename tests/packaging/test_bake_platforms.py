"""rootfs/bake, on images of several platforms, laid out as containerd's store saves them."""

import hashlib
import json
import tarfile

import pytest

from support.images import write_tar

NAMES = {
    "io.containerd.image.name": "docker.io/library/app:latest",
    "org.opencontainers.image.ref.name": "latest",
}


class Save:
    """Each platform's image has the file /which, which names the platform."""

    def __init__(self, directory):
        self.directory = directory
        self.descriptors = []
        (directory / "blobs/sha256").mkdir(parents=True)
        (directory / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def add(self, platform, lacks=(), is_listed=False):
        """is_listed puts it in manifest.json, as the platform of the machine that saved it."""
        fields = dict(zip(["os", "architecture", "variant"], platform.split("/"), strict=False))
        tar = write_tar(
            self.directory.parent / "l", {"name": "which", "content": platform.encode()}
        )
        layer = self._store(tar.read_bytes(), "layer" in lacks)
        settings = {"rootfs": {"diff_ids": [layer["digest"]]}, "comment": platform}
        settings |= {key: fields[key] for key in ("os", "architecture")}
        config = self._store(json.dumps(settings).encode(), "config" in lacks)
        manifest = json.dumps({"config": config, "layers": [layer]}).encode()
        self.descriptors.append(self._store(manifest, "manifest" in lacks) | {"platform": fields})
        if is_listed:
            listed = {"Config": _path(config), "RepoTags": ["app:latest"], "Layers": [_path(layer)]}
            (self.directory / "manifest.json").write_text(json.dumps([listed]))

    def write_index(self, is_nested=True):
        top = self.descriptors
        if is_nested:
            top = [self._store(json.dumps({"manifests": top}).encode())]
        index = {"manifests": [each | {"annotations": NAMES} for each in top]}
        (self.directory / "index.json").write_text(json.dumps(index))

    def _store(self, content, is_lost=False):
        descriptor = {"digest": f"sha256:{hashlib.sha256(content).hexdigest()}"}
        if not is_lost:
            (self.directory / _path(descriptor)).write_bytes(content)
        return descriptor


def _path(descriptor):
    return "blobs/" + descriptor["digest"].replace(":", "/")


@pytest.fixture
def save(root):
    return Save(root)


@pytest.fixture
def taken(bake, root, tmp_path):
    def run(*options):
        bake(root, "--tar", "out.tar", *options)
        with tarfile.open(tmp_path / "out.tar") as result:
            return result.extractfile("./which").read().decode()

    return run


@pytest.mark.parametrize("other", ["linux/arm64", "windows/amd64", "linux/amd64/v3"])
def test_the_daemons_platform_is_taken_though_another_saved_it(save, taken, other):
    save.add(other, is_listed=True)
    save.add("linux/amd64")
    save.add("unknown/unknown")  # An attestation.
    save.write_index()
    assert taken() == taken("--image=app:latest") == "linux/amd64"


@pytest.mark.parametrize("is_nested", [True, False])
@pytest.mark.parametrize("lacks", ["manifest", "config", "layer"])
def test_a_platform_whose_files_were_left_out_is_passed_over(save, taken, lacks, is_nested):
    save.add("linux/arm64", [lacks])
    save.add("linux/amd64", [lacks])
    save.add("linux/amd64/v3")
    save.write_index(is_nested)
    assert taken() == "linux/amd64/v3"


@pytest.mark.parametrize(
    ("lacks", "message"),
    [
        ("manifest", "is for linux/arm64, and the daemon for linux/amd64"),
        ("layer", "lacks its file"),
    ],
)
def test_the_daemons_platform_was_left_out(save, bake, root, lacks, message):
    save.add("linux/arm64", is_listed=True)
    save.add("linux/amd64", [lacks])
    save.write_index()
    assert message in bake(root, "--tar", "out.tar", status=1)


def test_an_index_may_be_null(save, taken, root):
    save.add("linux/amd64", is_listed=True)
    (root / "index.json").write_text('{"manifests": null}')
    assert taken() == "linux/amd64"


def test_an_index_may_name_itself(save, taken, root):
    save.add("linux/amd64")
    loop = {"digest": "sha256:loop"}
    (root / _path(loop)).write_text(json.dumps({"manifests": [loop, *save.descriptors]}))
    (root / "index.json").write_text(json.dumps({"manifests": [loop]}))
    assert taken() == "linux/amd64"
