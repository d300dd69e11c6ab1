"""A container image as docker save writes it, or as an OCI layout: layers, and a configuration."""

import hashlib
import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from image import Image, ImageError

DECOMPRESSORS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zXZ": "xz",
    b"BZh": "bzip2",
}
NAME_ANNOTATIONS = ("org.opencontainers.image.ref.name", "io.containerd.image.name")


@dataclass(frozen=True)
class Manifest:
    """One image for one architecture. Its files are named by their paths in the archive."""

    names: list[str]
    config: str
    layers: list[str]


@dataclass(frozen=True)
class Settings:
    """A Dockerfile's ENV, WORKDIR and USER."""

    variables: tuple[str, ...] = ()
    workdir: str = ""
    user: str = ""


def is_container_image(archive: Image) -> bool:
    return _is_saved_by_docker(archive) or archive.exists("oci-layout")


def unpack(archive: Image, name: str | None, arch: str, root: Image) -> Settings:
    """Applies the layers of the image that has that name, or of the only one, to the root."""
    try:
        manifest = _choose(archive, name, arch)
        config = _read_json(archive, manifest.config)
        for layer, digest in zip(manifest.layers, config["rootfs"]["diff_ids"] or [], strict=True):
            _apply(archive, layer, digest, root)
        return _settings(config.get("config") or {})
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ImageError(f"the container image is malformed: {error!r}") from None


def _is_saved_by_docker(archive: Image) -> bool:
    """A root filesystem may have a manifest.json of its own."""
    try:
        return {"Config", "Layers"} <= set(_read_json(archive, "manifest.json")[0])
    except (ImageError, LookupError, TypeError):
        return False


def _file(archive: Image, path: str) -> Path:
    if not archive.locate(path).is_file():
        raise ImageError(f"the container image lacks its file {path}")
    return archive.locate(path)


def _read_json(archive: Image, path: str) -> Any:
    try:
        return json.loads(_file(archive, path).read_bytes())
    except ValueError as error:
        raise ImageError(f"{path} in the container image is not JSON: {error}") from None


def _blob(descriptor: dict[str, Any]) -> str:
    return "blobs/" + str(descriptor["digest"]).replace(":", "/")


def _indexed(archive: Image, index: str, names: list[str], seen: set[str]) -> Iterator[Manifest]:
    """An index may name further indexes, and platforms whose files were not copied with it."""
    for descriptor in _read_json(archive, index)["manifests"]:
        path, annotations = _blob(descriptor), descriptor.get("annotations") or {}
        is_top = index == "index.json"
        if not is_top and (path in seen or not archive.exists(path)):
            continue
        seen = set() if is_top else seen
        seen.add(path)
        own_names = names or [annotations[key] for key in NAME_ANNOTATIONS if key in annotations]
        document = _read_json(archive, path)
        if "manifests" in document:
            yield from _indexed(archive, path, own_names, seen)
        else:
            layers = [_blob(layer) for layer in document["layers"] or []]
            yield Manifest(own_names, _blob(document["config"]), layers)


def _choose(archive: Image, name: str | None, arch: str) -> Manifest:
    if _is_saved_by_docker(archive):
        manifests = [
            Manifest(each.get("RepoTags") or [], each["Config"], each["Layers"] or [])
            for each in _read_json(archive, "manifest.json")
        ]
    else:
        manifests = list(_indexed(archive, "index.json", [], set()))

    names = ", ".join(dict.fromkeys(name for each in manifests for name in each.names)) or "none"
    named = [each for each in manifests if name is None or name in each.names]
    if not named:
        raise ImageError(f"there is no image '{name or ''}'; the names are: {names}")
    arches = {each.config: _read_json(archive, each.config).get("architecture") for each in named}
    suited = {each.config: each for each in named if arches[each.config] == arch}
    if not suited:
        found = ", ".join(sorted(set(map(str, arches.values()))))
        raise ImageError(f"the image is for {found}, and the daemon for {arch}: give --binary")
    if len(suited) > 1:
        raise ImageError(f"there are several images, so give --image; the names are: {names}")
    return suited.popitem()[1]


def _apply(archive: Image, layer: str, digest: str, root: Image) -> None:
    """The digest is that of the plain tar. Without it, a layer cut between files would pass."""
    file = _file(archive, layer)
    with file.open("rb") as stored:
        magic = stored.read(8)
    with tempfile.NamedTemporaryFile(dir=root.root.parent) as plain:
        for prefix, program in DECOMPRESSORS.items():
            if magic.startswith(prefix):
                subprocess.run([program, "-dcf", file], stdout=plain, check=True)
                file = Path(plain.name)
        algorithm, _, expected = digest.partition(":")
        with file.open("rb") as content:
            if hashlib.file_digest(content, algorithm).hexdigest() != expected:
                raise ImageError(f"the layer {layer} is damaged: it does not match its digest")
        root.apply_layer(file)


def _settings(config: dict[str, Any]) -> Settings:
    variables = tuple(each for each in config.get("Env") or [] if re.match("[^=]+=", each))
    settings = Settings(variables, config.get("WorkingDir") or "", config.get("User") or "")
    if "\0" in "".join([*variables, settings.workdir, settings.user]):
        raise ImageError("the container image's configuration holds a NUL")
    return settings
