"""A container image as docker save writes it, or as an OCI layout: layers, and a configuration."""

import hashlib
import json
import re
import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import progress
from image import Image, ImageError, run

DECOMPRESSORS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zXZ": "xz",
    b"BZh": "bzip2",
}
NAME_ANNOTATIONS = ("org.opencontainers.image.ref.name", "io.containerd.image.name")


@dataclass
class Manifest:
    """One image for one platform. Its files are named by their paths in the archive."""

    names: set[str]
    config: str
    layers: list[str]
    variant: str = ""  # Of the CPU, such as v3. A later one needs a newer CPU.

    @property
    def id(self) -> str:
        return Path(self.config).name[:12]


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
        layers = list(zip(manifest.layers, config["rootfs"]["diff_ids"] or [], strict=True))
        for number, (layer, digest) in enumerate(layers, 1):
            with progress.step(f"unpacking layer {number} of {len(layers)}"):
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


def _names(descriptor: dict[str, Any]) -> set[str]:
    """Each as it is stored, and as docker shows it."""
    annotations = descriptor.get("annotations") or {}
    names = {annotations[key] for key in NAME_ANNOTATIONS if key in annotations}
    return names | {re.sub(r"^docker\.io/(library/)?", "", name) for name in names}


def _indexed(
    archive: Image, descriptor: dict[str, Any], names: set[str], seen: set[str]
) -> Iterator[Manifest]:
    """An index may name further indexes, and platforms whose files were not copied with it."""
    path = _blob(descriptor)
    if path in seen or not archive.exists(path):
        return
    seen.add(path)
    document, names = _read_json(archive, path), names or _names(descriptor)
    for each in document.get("manifests") or []:
        yield from _indexed(archive, each, names, seen)
    if "config" in document and archive.exists(_blob(document["config"])):
        layers = [_blob(layer) for layer in document["layers"] or []]
        variant = (descriptor.get("platform") or {}).get("variant", "")
        yield Manifest(names, _blob(document["config"]), layers, variant)


def _listed(archive: Image) -> Iterator[Manifest]:
    """A save has manifest.json, with one platform of each image, and perhaps an index of all."""
    if _is_saved_by_docker(archive):
        for each in _read_json(archive, "manifest.json"):
            yield Manifest(set(each.get("RepoTags") or []), each["Config"], each["Layers"] or [])
    if archive.exists("oci-layout"):
        for descriptor in _read_json(archive, "index.json")["manifests"] or []:
            yield from _indexed(archive, descriptor, set(), set())


def _manifests(archive: Image) -> list[Manifest]:
    """Each image once, with all that its listings say of it."""
    by_config: dict[str, Manifest] = {}
    for each in _listed(archive):
        first = by_config.setdefault(each.config, each)
        first.names = first.names | each.names
        first.variant = first.variant or each.variant
        if not _is_whole(archive, first):
            first.layers = each.layers
    return list(by_config.values())


def _is_whole(archive: Image, manifest: Manifest) -> bool:
    return all(archive.exists(layer) for layer in manifest.layers)


def _platform(archive: Image, manifest: Manifest) -> str:
    config = _read_json(archive, manifest.config)
    return f"{config.get('os') or 'linux'}/{config.get('architecture')}"


def _choices(manifests: list[Manifest]) -> str:
    return ", ".join(
        f"{' or '.join(sorted(each.names))} ({each.id})" if each.names else each.id
        for each in manifests
    )


def _choose(archive: Image, name: str | None, arch: str) -> Manifest:
    manifests = _manifests(archive)
    if not manifests:
        raise ImageError("the container image lists no image whose files it has")
    named = [each for each in manifests if name is None or name in {*each.names, each.id}]
    if not named:
        raise ImageError(f"there is no image '{name}', only {_choices(manifests)}")
    platform = f"linux/{arch}"
    suited = [each for each in named if _platform(archive, each) == platform]
    if not suited:
        found = ", ".join(sorted({_platform(archive, each) for each in named}))
        raise ImageError(f"the image is for {found}, and the daemon for {platform}: give --binary")

    whole = [each for each in suited if _is_whole(archive, each)] or suited
    plainest = min(whole, key=lambda each: each.variant)

    def is_variant(other: Manifest) -> bool:
        is_namesake = bool(other.names & plainest.names) or other.names == plainest.names
        return is_namesake and other.variant != plainest.variant

    if not all(each is plainest or is_variant(each) for each in whole):
        raise ImageError(f"there are several images, so give --image with one: {_choices(whole)}")
    return plainest


def _apply(archive: Image, layer: str, digest: str, root: Image) -> None:
    """The digest is that of the plain tar. Without it, a layer cut between files would pass."""
    file = _file(archive, layer)
    with file.open("rb") as stored:
        magic = stored.read(8)
    program = next((name for start, name in DECOMPRESSORS.items() if magic.startswith(start)), None)
    with tempfile.NamedTemporaryFile(dir=root.root.parent) as plain:
        run([program, "-dcf", file] if program else ["cat", file], plain)
        algorithm, _, expected = digest.partition(":")
        with open(plain.name, "rb") as content:
            if hashlib.file_digest(content, algorithm).hexdigest() != expected:
                raise ImageError(f"the layer {layer} is damaged: it does not match its digest")
            # Container runtimes accept a tar that lacks its ending, even one of zero bytes.
            plain.truncate(content.tell() + tarfile.RECORDSIZE)
        root.apply_layer(Path(plain.name))


def _settings(config: dict[str, Any]) -> Settings:
    variables = tuple(each for each in config.get("Env") or [] if re.match("[^=]+=", each))
    settings = Settings(variables, config.get("WorkingDir") or "", config.get("User") or "")
    if "\0" in "".join([*variables, settings.workdir, settings.user]):
        raise ImageError("the container image's configuration holds a NUL")
    return settings
