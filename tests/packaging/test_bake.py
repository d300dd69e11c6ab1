"""rootfs/bake, on directories and tars that the tests make."""

import os
import pty
import re
import shlex
import signal
import stat
import subprocess
import tarfile

import pytest

from support import paths
from support.images import BINARY, populate, survey, write_tar

SYSTEMS = {
    "systemd": (
        {"lib/systemd/systemd": "", "sbin/init": "-> /lib/systemd/systemd"},
        "etc/systemd/system/multi-user.target.wants/envd.service",
        "/etc/systemd/system/envd.service",
    ),
    "openrc": (
        {"sbin/openrc-run": "", "sbin/init": "-> /bin/busybox"},
        "etc/runlevels/default/envd",
        "/etc/init.d/envd",
    ),
    "no init": ({"lib/systemd/systemd": ""}, "sbin/init", "/usr/bin/envd"),
    "openrc with no init": ({"sbin/openrc-run": ""}, "sbin/init", "/usr/bin/envd"),
    "openrc-init": ({"sbin/openrc-run": ""}, "etc/runlevels/default/envd", "/etc/init.d/envd"),
}


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_daemon_is_enabled_and_a_second_run_changes_nothing(bake, root, system):
    files, link, target = SYSTEMS[system]
    populate(root, files)

    bake(root)
    assert os.readlink(root / link) == target
    assert (root / target.lstrip("/")).stat().st_size > 0
    assert (root / "usr/bin/envd").read_bytes() == BINARY
    assert "PATH=" in (root / "etc/profile.d/00-envd-path.sh").read_text()
    assert stat.S_IMODE((root / "usr/bin/envd").stat().st_mode) == 0o755

    before = survey(root)
    assert "already baked" in bake(root)
    assert survey(root) == before


@pytest.mark.parametrize(
    ("setting", "added"),
    [
        ('#rc_cgroup_mode="hybrid"\n', 'rc_cgroup_mode="unified"\n'),
        (" rc_cgroup_mode=legacy\n", ""),
    ],
)
def test_openrc_gets_cgroup_v2_unless_the_image_has_chosen(bake, root, setting, added):
    populate(root, SYSTEMS["openrc"][0] | {"etc/rc.conf": setting})
    bake(root)
    assert (root / "etc/rc.conf").read_text() == setting + added


def test_the_marks_of_a_container_are_removed(bake, root):
    marks = [".dockerenv", ".dockerinit", "run/.containerenv", "run/systemd/container"]
    populate(root, dict.fromkeys(marks, ""))
    assert "removed /.dockerenv" in bake(root)
    assert [mark for mark in marks if (root / mark).exists()] == []


def test_an_unknown_init_is_left_alone(bake, root):
    populate(root, {"sbin/init": "-> /bin/busybox"})
    output = bake(root)
    assert "boot with init=/usr/bin/envd" in output
    assert "there is no /bin/bash" in output
    assert os.readlink(root / "sbin/init") == "/bin/busybox"


def test_the_new_user_gets_a_free_id(bake, root):
    passwd = "root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh"
    files = {"etc/passwd": passwd, "etc/group": "ci:x:1001:\n", "etc/shadow": "", "bin/bash": ""}
    populate(root, files | {"etc/sudoers.d/README": ""})
    (root / "etc/shadow").chmod(0o640)
    os.chown(root / "etc/shadow", 0, 42)

    bake(root)

    added = "user:x:1002:1002::/home/user:/bin/bash"
    assert (root / "etc/passwd").read_text() == f"{passwd}\n{added}\n"
    assert (root / "etc/group").read_text() == "ci:x:1001:\nuser:x:1002:\n"
    assert (root / "etc/shadow").read_text() == "user:*:::::::\n"
    shadow = (root / "etc/shadow").stat()
    assert (stat.S_IMODE(shadow.st_mode), shadow.st_gid) == (0o640, 42)
    assert (root / "home/user").stat().st_uid == 1002
    assert "NOPASSWD" in (root / "etc/sudoers.d/user").read_text()


def test_an_existing_user_is_left_alone(bake, root):
    passwd = "root:x:0:0::/root:/bin/sh\nuser:x:5:5::/srv:/bin/sh\n"
    populate(root, {"etc/passwd": passwd, "etc/sudoers.d/README": ""})
    bake(root)
    assert (root / "etc/passwd").read_text() == passwd
    assert not (root / "etc/sudoers.d/user").exists()


@pytest.mark.parametrize("link", ["etc", "etc/passwd", "usr/bin", "usr/bin/envd", "home"])
@pytest.mark.parametrize("climb", ["", "../" * 20], ids=["absolute", "relative"])
def test_links_do_not_lead_out_of_a_directory(bake, root, outside, link, climb):
    name = os.path.basename(link)
    target = outside / name if (outside / name).exists() else outside
    populate(root, {link: f"-> {climb}{target}"})

    bake(root)

    contents = [f.read_bytes() for f in root.rglob("*") if not f.is_symlink() and f.is_file()]
    assert BINARY in contents
    assert not any(b"secret" in content for content in contents)


def test_a_hard_link_does_not_carry_a_change_outside(bake, root, tmp_path):
    populate(tmp_path, {"shared": "root:x:0:0::/root:/bin/sh\n", "root/etc/hosts": ""})
    os.link(tmp_path / "shared", root / "etc/passwd")
    bake(root)
    assert "user" in (root / "etc/passwd").read_text()
    assert "user" not in (tmp_path / "shared").read_text()


def test_a_tar_cannot_write_outside(bake, tmp_path, outside):
    tar = write_tar(
        tmp_path / "in.tar",
        {"name": "out", "type": tarfile.SYMTYPE, "linkname": str(outside)},
        {"name": "out", "type": tarfile.DIRTYPE, "mode": 0o777},
        {"name": "out/envd", "content": b"through a link"},
        {"name": f"{'../' * 20}{outside}/passwd", "content": b"by climbing"},
        {"name": "hard", "type": tarfile.LNKTYPE, "linkname": f"{outside}/passwd"},
        {"name": "soft", "type": tarfile.SYMTYPE, "linkname": f"{outside}/envd"},
        {"name": "soft", "content": b"over a link"},
    )
    bake(tar, "--tar", "out.tar")
    with tarfile.open(tmp_path / "out.tar") as result:
        assert result.extractfile(f".{outside}/envd").read() == b"through a link"
        assert result.extractfile("./hard").read() == b"by climbing"
        assert result.extractfile("./soft").read() == b"over a link"


def test_a_tar_keeps_its_attributes_and_bakes_to_the_same_bytes(bake, tmp_path):
    program = {"uid": 12, "gid": 34, "mode": 0o4750, "mtime": 1234}
    note = {"SCHILY.xattr.user.note": "kept"}
    tar = write_tar(
        tmp_path / "in.tar",
        {"name": "bin/su", "content": b"su", "pax_headers": note, **program},
        {"name": "dev/null", "type": tarfile.CHRTYPE, "devmajor": 1, "devminor": 3},
    )

    bake(tar, "--tar", "once.tar")
    bake("once.tar", "--tar", "twice.tar")

    with tarfile.open(tmp_path / "once.tar") as result:
        member = result.getmember("./bin/su")
        assert {name: getattr(member, name) for name in program} == program
        assert member.pax_headers == note
        assert result.getmember("./dev/null").devminor == 3
    assert (tmp_path / "twice.tar").read_bytes() == (tmp_path / "once.tar").read_bytes()


def test_an_ext4_disk(bake, root, tmp_path):
    bake(root, "--ext4", "disk", "--size", "32M")
    disk = tmp_path / "disk"
    assert disk.stat().st_size == 32 << 20
    subprocess.run(["/sbin/e2fsck", "-fn", disk], check=True)
    assert subprocess.check_output(["/sbin/debugfs", "-R", "cat /usr/bin/envd", disk]) == BINARY


def test_a_failure_keeps_the_old_disk(bake, root, tmp_path):
    populate(tmp_path, {"disk": "old", "root/large": "x" * (4 << 20)})
    output = bake(root, "--ext4", "disk", "--size", "1M", status=1)
    assert "give a larger --size" in output
    assert "baked" not in output
    assert (tmp_path / "disk").read_text() == "old"


@pytest.mark.parametrize("options", [[], ["--size=64M"]])
def test_many_small_files_leave_inodes_to_spare(bake, root, tmp_path, options):
    for package in range(300):
        (root / f"node_modules/{package}").mkdir(parents=True)
        for file in range(100):
            (root / f"node_modules/{package}/{file}.js").touch()

    bake(root, "--ext4", "disk", *options)

    subprocess.run(["/sbin/e2fsck", "-fn", tmp_path / "disk"], check=True)
    figures = subprocess.check_output(["/sbin/dumpe2fs", "-h", tmp_path / "disk"], text=True)
    assert int(re.search(r"Free inodes: +(\d+)", figures)[1]) > (8000 if options else 30_000)


@pytest.mark.parametrize("wrapper", [[], ["fakeroot"]])
def test_an_attribute_that_linux_cannot_hold_is_left_out(bake, tmp_path, wrapper):
    apple, note = {"SCHILY.xattr.com.apple.provenance": "1"}, {"SCHILY.xattr.user.note": "kept"}
    tar = write_tar(
        tmp_path / "in.tar",
        {"name": "a", "pax_headers": apple | note},
        {"name": "b", "pax_headers": apple},
        {"name": "link", "type": tarfile.SYMTYPE, "linkname": "a", "pax_headers": note},
    )
    output = bake(tar, "--tar", "out.tar", wrapper=wrapper)
    assert output.count("warning: the attribute com.apple.provenance") == 1
    with tarfile.open(tmp_path / "out.tar") as result:
        assert result.getmember("./a").pax_headers == note


@pytest.fixture
def stalled(tmp_path):
    """Bake on a terminal, with a tar that waits at a gate. Also gives a reader of the screen."""
    (tmp_path / "binary").write_bytes(BINARY)
    (tmp_path / "scratch").mkdir()
    (tmp_path / "out").mkdir()
    populate(tmp_path, {"bin/tar": f'#!/bin/sh\nread _ <{tmp_path}/gate\nexec /bin/tar "$@"\n'})
    (tmp_path / "bin/tar").chmod(0o755)
    os.mkfifo(tmp_path / "gate")
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [paths.REPOSITORY / "rootfs/bake", "--binary=binary", "--tar=out/a.tar", "in.tar"],
        cwd=write_tar(tmp_path / "in.tar", {"name": "bin/bash"}).parent,
        env={"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "TMPDIR": tmp_path / "scratch"},
        stdout=theirs,
        stderr=theirs,
    ) as process:
        os.close(theirs)

        def read_until(text):
            screen = b""
            while text not in screen:
                screen += os.read(ours, 4096)
            return screen

        yield process, read_until
        process.terminate()
    os.close(ours)


def test_a_terminal_shows_progress_and_then_the_result(stalled, tmp_path):
    process, read_until = stalled
    screen = read_until(b"writing out/a.tar: 1 s")
    assert b"unpacking in.tar" in screen
    assert b"baked" not in screen
    (tmp_path / "gate").write_text("\n")
    assert read_until(b"envd is init\r\n").endswith(b"baked: envd is init\r\n")
    assert process.wait() == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interruption_leaves_nothing_behind(stalled, tmp_path, number):
    process, _ = stalled
    with open(tmp_path / "gate", "w"):
        process.send_signal(number)
        assert process.wait() == -number
    assert [*(tmp_path / "scratch").iterdir(), *(tmp_path / "out").iterdir()] == []


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing"], 2, "missing does not exist"),
        (["binary"], 2, "give --tar or --ext4"),
        (["binary", "--tar", "out.tar"], 1, "cannot read the tar"),
        (["root", "--ext4", "root/disk"], 2, "cannot be inside"),
        (["root", "--ext4", "missing/disk"], 2, "cannot write missing/disk"),
        (["root", "--tar", "."], 2, "cannot write ."),
        (["root", "--ext4", "disk", "--size", "512"], 2, "--size: needs a number and a unit"),
        (["root", "--binary", "missing"], 2, "run make"),
        (["root", "--binary", "/etc/passwd"], 2, "/etc/passwd is not a Linux program"),
        (["root", "--start", " "], 2, "--start needs a command"),
        (["root", "--image", "x"], 1, "--image needs a docker save archive"),
    ],
)
def test_bad_arguments(bake, root, arguments, status, message):
    assert message in bake(*arguments, status=status)
    assert list(root.iterdir()) == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (("", ""), ("sandbox\n", "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 sandbox\n")),
        (
            ("a\r\n", "# localhost"),
            (None, "# localhost\n127.0.0.1 localhost\n::1 localhost\n127.0.1.1 a\n"),
        ),
        (("a\n", "127.0.0.1\ta localhost\r\n"), (None, None)),
    ],
    ids=["empty", "without localhost", "sound"],
)
def test_the_hosts_and_hostname_files_are_repaired(bake, root, before, after):
    names = ["etc/hostname", "etc/hosts"]
    populate(root, dict(zip(names, before, strict=True)))
    bake(root)
    for name, old, new in zip(names, before, after, strict=True):
        assert (root / name).read_bytes().decode() == (new or old)


def test_a_service_is_added_once_and_other_flags_are_kept(bake, root):
    populate(root, {"etc/envd/flags": "-verbose"})
    bake(root, "--start", "echo 'a'\nb")
    bake(root, "--start", "echo 'a'\nb", "--start", "c")
    flags = shlex.split((root / "etc/envd/flags").read_text())
    assert flags == ["-verbose", "-start", "echo 'a'\nb", "-start", "c"]


def test_a_root_filesystem_may_have_a_manifest_and_a_name_like_a_whiteout(bake, tmp_path):
    members = {"name": "manifest.json", "content": b'{"name": "app"}'}, {"name": ".wh.kept"}
    bake(write_tar(tmp_path / "in.tar", *members), "--tar", "out.tar")
    with tarfile.open(tmp_path / "out.tar") as result:
        assert {"./manifest.json", "./.wh.kept"} <= set(result.getnames())


def test_a_loop_of_links(bake, root):
    populate(root, {"usr": "-> /usr"})
    assert "loop of symbolic links" in bake(root, status=1)


def test_a_special_file_is_not_read(bake, root):
    (root / "etc").mkdir()
    os.mkfifo(root / "etc/passwd")
    assert "/etc/passwd in the image is not a regular file" in bake(root, status=1)
