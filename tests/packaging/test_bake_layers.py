"""rootfs/bake, on container images that umoci and skopeo write."""

import gzip
import json
import re
import shlex
import subprocess
import tarfile

import pytest

from support.images import umoci, write_layout, write_tar

DIRECTORY = {"type": tarfile.DIRTYPE, "mode": 0o755}


def file(name, content=""):
    return {"name": name, "content": content.encode()}


def link(name, target, kind=tarfile.SYMTYPE):
    return {"name": name, "type": kind, "linkname": str(target)}


@pytest.fixture
def layout(tmp_path):
    """layout(*layers) adds to the layout "oci". Each layer is a list of members for write_tar."""

    def write(*layers, tag="latest", settings=()):
        tars = [write_tar(tmp_path / f"{n}.tar", *layer) for n, layer in enumerate(layers)]
        return write_layout(f"{tmp_path}/oci:{tag}", tars, "--architecture=amd64", *settings)

    return write


@pytest.fixture
def baked(bake, tmp_path):
    """Bakes to a tar, and unpacks that."""

    def run(*arguments):
        bake(*arguments, "--tar", "out.tar")
        (tmp_path / "out").mkdir(exist_ok=True)
        subprocess.run(["tar", "-xf", "out.tar", "-C", "out"], cwd=tmp_path, check=True)
        return tmp_path / "out"

    return run


def listing(directory):
    fields = "%P %y %m %U %n %l\\n"
    names = subprocess.check_output(["find", directory, "-printf", fields], text=True)
    files = [each for each in directory.rglob("*") if each.is_file() and not each.is_symlink()]
    return sorted(names.splitlines()), {f.relative_to(directory): f.read_text() for f in files}


FORMS = {
    "layout": ["oci:copy:latest"],
    "zstd": ["--dest-compress-format=zstd", "oci:copy:latest"],
    "layout in a tar": ["oci-archive:copy:latest"],
    "docker save": ["docker-archive:copy:app:latest"],
}


@pytest.mark.parametrize("form", FORMS)
def test_layers_give_what_umoci_unpacks(layout, baked, tmp_path, form):
    names = ["t", "t/gone", "t/opaque", "t/opaque/sub", "t/to-file", "t/target"]
    lower = [{"name": name, **DIRECTORY} for name in names]
    lower += [file(f"{name}/old") for name in names]
    lower += [file("t/changed", "1"), file("t/to-directory"), file("t/both", "1")]
    lower += [link("t/was-link", "target"), link("t/hidden-link", "target")]
    upper = [
        file("t/.wh.gone"),
        file("t/.wh.hidden-link"),
        file("t/.wh.never-there"),
        file("t/opaque/early", "kept"),
        file("t/opaque/.wh..wh..opq"),
        file("t/opaque/late", "kept"),
        file("t/both", "2"),
        file("t/.wh.both"),
        {**file("t/changed", "2"), "uid": 7, "mode": 0o4711},
        file("t/to-file", "now a file"),
        {"name": "t/to-directory", **DIRECTORY},
        {"name": "t/was-link", **DIRECTORY},
        file("t/was-link/.wh..wh..opq"),
        link("t/hard", "t/old", tarfile.LNKTYPE),
    ]
    image = layout(lower, upper)
    umoci("raw", "unpack", "--image", image, tmp_path / "expected")
    *options, destination = FORMS[form]
    copy = ["skopeo", "--insecure-policy", "copy", *options, f"oci:{image}", destination]
    subprocess.run(copy, cwd=tmp_path, check=True)

    result = baked("copy")

    assert listing(result / "t") == listing(tmp_path / "expected/t")
    assert sorted(each.name for each in (result / "t/opaque").iterdir()) == ["early", "late"]
    assert (result / "t/target/old").exists()
    assert not {"manifest.json", "blobs"} & {each.name for each in result.iterdir()}


def test_the_images_settings_become_flags(layout, baked):
    odd = 'ODD=it\'s "$x" \\\n#'
    settings = ["--config.env", odd, "--config.workingdir=/app", "--config.user=7:8"]
    layout([file("a")], settings=settings)
    result = baked("oci", "--start", "serve")
    flags = shlex.split((result / "etc/envd/flags").read_text())
    assert flags == ["-env", odd, "-workdir", "/app", "-user", "7:8", "-start", "serve"]
    assert (result / "app").is_dir()


@pytest.mark.parametrize(
    ("user", "owner"),
    [
        ("app", (100, 101)),
        ("100", (100, 101)),
        ("app:staff", (100, 50)),
        ("7:8", (7, 8)),
        ("7", (7, 0)),
        ("user", (1000, 1000)),
        ("", (0, 0)),
        ("missing", (0, 0)),
    ],
)
def test_a_missing_working_directory_is_made_as_the_users(layout, baked, user, owner):
    accounts = [
        file("etc/passwd", "app:x:100:101::/:/bin/sh\n"),
        file("etc/group", "staff:x:50:\n"),
    ]
    layout(accounts, settings=["--config.workingdir=/app", f"--config.user={user}"])
    status = (baked("oci") / "app").stat()
    assert (status.st_uid, status.st_gid) == owner


def test_a_working_directory_that_exists_keeps_its_owner(layout, baked):
    layout([{"name": "app", **DIRECTORY}], settings=["--config.workingdir=/app", "--config.user=7"])
    assert (baked("oci") / "app").stat().st_uid == 0


def test_a_layer_may_be_empty_or_lack_its_padding(baked, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "note").write_text("kept")
    image = write_layout(f"{tmp_path}/oci:latest", [tmp_path / "empty"], "--architecture=amd64")
    umoci("insert", "--image", image, tmp_path / "note", "/note")  # This ends at the last byte.
    assert (baked("oci") / "note").read_text() == "kept"


HOSTILE = {
    "a whiteout through a link": lambda out: ([link("l", out)], [file("l/.wh.envd")]),
    "an opaque link": lambda out: ([link("l", out)], [file("l/.wh..wh..opq")]),
    "a climbing whiteout": lambda out: ([file(f"{'../' * 20}{out}/.wh.envd")],),
    "a whiteout of a link": lambda out: ([link("l", out)], [file(".wh.l")]),
    "a link within what is removed": lambda out: ([link("d/l", out)], [file(".wh.d")]),
    "a write through a link": lambda out: ([link("l", f"{'../' * 20}{out}")], [file("l/envd")]),
    "a directory over a link": lambda out: ([link("l", out)], [{"name": "l", **DIRECTORY}]),
    "a link over a directory": lambda out: ([{"name": "l", **DIRECTORY}, link("l", out)],),
    "a link over a directory's parent": lambda out: (
        [{"name": "l/outside", **DIRECTORY}, link("l", out.parent)],
    ),
    "a link for the flags": lambda out: ([link("etc/envd/flags", out / "envd")],),
}


@pytest.mark.parametrize("attack", HOSTILE)
def test_a_layer_cannot_reach_outside(layout, bake, outside, attack):
    layout(*HOSTILE[attack](outside), settings=[f"--config.workingdir=/../..{outside}/new"])
    assert "baked" in bake("oci", "--tar", "out.tar")


@pytest.mark.parametrize(
    ("member", "message"),
    [
        (lambda out: link(".", out), "the root directory itself"),
        (lambda out: link("a/../..", out), "the root directory itself"),
        (lambda out: file(".wh..."), "names no file"),
        (lambda out: file("a/.wh."), "names no file"),
        (lambda out: link("hard", out / "envd", tarfile.LNKTYPE), "No such file"),
    ],
)
def test_a_senseless_layer_is_refused(layout, bake, outside, tmp_path, member, message):
    layout([member(outside), file("envd")])
    assert message in bake("oci", "--tar", "out.tar", status=1)
    assert not (tmp_path / "out.tar").exists()


def test_a_manifest_cannot_name_a_file_outside(bake, root, tmp_path):
    (tmp_path / "config").write_text('{"architecture": "amd64", "rootfs": {"diff_ids": []}}')
    (root / "link").symlink_to(tmp_path / "config")
    for name in "../config", str(tmp_path / "config"), "link":
        (root / "manifest.json").write_text(json.dumps([{"Config": name, "Layers": []}]))
        assert f"lacks its file {name}" in bake(root, "--tar", "out.tar", status=1)


def test_a_layer_that_is_cut_short_is_refused(layout, bake, tmp_path):
    layout([file("a"), file("b")])
    blobs = (tmp_path / "oci/blobs/sha256").iterdir()
    (layer,) = (blob for blob in blobs if blob.read_bytes().startswith(b"\x1f\x8b"))
    layer.write_bytes(gzip.compress(gzip.decompress(layer.read_bytes())[:512]))
    assert "does not match its digest" in bake("oci", "--tar", "out.tar", status=1)


def test_one_of_several_images_is_chosen_by_name(layout, bake, baked):
    layout([file("which", "one")], tag="one")
    layout([file("which", "two")], tag="two")
    layout([], tag="arm", settings=["--architecture=arm64"])

    assert "give --tar or --ext4" in bake("oci", status=2)
    assert re.search(r"give --image.*: one .*, two \S+$", bake("oci", "--tar", "x.tar", status=1))
    assert "no image 'x'" in bake("oci", "--image=x", "--tar", "x.tar", status=1)
    assert "linux/arm64, and the daemon" in bake("oci", "--image=arm", "--tar", "x.tar", status=1)
    assert (baked("oci", "--image=two") / "which").read_text() == "two"


def test_one_of_several_nameless_images_is_chosen_by_its_id(layout, bake, baked, tmp_path):
    layout([file("which", "one")], tag="one")
    layout([file("which", "two")], tag="two")
    index = json.loads((tmp_path / "oci/index.json").read_text())
    for descriptor in index["manifests"]:
        del descriptor["annotations"]
    (tmp_path / "oci/index.json").write_text(json.dumps(index))

    ids = re.findall(r"\b[0-9a-f]{12}\b", bake("oci", "--tar", "x.tar", status=1))

    assert [(baked("oci", "--image", each) / "which").read_text() for each in ids] == ["one", "two"]
