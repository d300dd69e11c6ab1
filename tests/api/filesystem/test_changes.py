"""MakeDir, Move and Remove."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from api.filesystem.helpers import HOME, fails, make_chain
from faults.supervisor import Supervisor
from support.connect import RpcError


@pytest.fixture
def user(client):
    return client.using(user="user")


def move(client, source, destination):
    return client.call("Move", {"source": source, "destination": destination})["entry"]


def remove(client, path):
    assert client.call("Remove", {"path": path}) == {}


def tree(sandbox, path):
    return sorted(sandbox.sh(f"find {path} -mindepth 1 -printf '%P\\n'").split())


@pytest.mark.daemon(wrapper=["sh", "-c", 'umask 077; exec "$@"', "sh"])
def test_only_new_directories_become_the_users(user, sandbox):
    sandbox.sh("mkdir -m 711 /tmp/old; ln -s old /tmp/link")
    user.call("MakeDir", {"path": "/tmp/link/a/../b//c/"})
    found = sandbox.sh("cd /tmp; stat -c '%n %U:%G %a' old old/a old/b old/b/c").splitlines()
    assert found == ["old root:root 711"] + [f"old/{n} user:user 755" for n in ("a", "b", "b/c")]


def test_makers_that_race_all_succeed(user, sandbox):
    def make(number):
        user.call("MakeDir", {"path": f"/tmp/r/{number // 8}/a/b/c/{number}"})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(make, range(80)))
    assert len(tree(sandbox, "/tmp/r")) == 80 + 10 * 4


def test_a_directory_that_cannot_be_made_leaves_nothing(user, sandbox):
    sandbox.sh("mkdir /tmp/d; cd /tmp/d; ln -s nowhere dangling; ln -s loop loop; touch file")
    for path, code in {
        "/tmp/d/file/a/b": "invalid_argument",
        "/tmp/d/dangling": "invalid_argument",
        "/tmp/d/dangling/a": "invalid_argument",
        "/tmp/d/a/b/" + "x" * 256: "invalid_argument",
        "/tmp/d/loop/a": "failed_precondition",
        "/sys/a": "permission_denied",
        "/": "already_exists",
    }.items():
        with fails(code):
            user.call("MakeDir", {"path": path})
    assert tree(sandbox, "/tmp/d") == ["dangling", "file", "loop"]


@pytest.mark.parametrize("origin", [f"{HOME}/from", "/tmp/from"], ids=["rename", "copy"])
def test_a_move_replaces_a_file_but_never_a_directory(user, sandbox, origin):
    sandbox.sh(
        f"mkdir -p {origin}/d {HOME}/to/empty; echo new > {origin}/f; echo old > {HOME}/to/f"
    )
    for source in ("f", "d"):
        with fails("internal", "is a directory"):
            move(user, f"{origin}/{source}", "to/empty")
    with fails("invalid_argument"):
        move(user, f"{origin}/d", "to/f")
    assert move(user, f"{origin}/f", "to/f")["path"] == f"{HOME}/to/f"
    assert sandbox.read(f"{HOME}/to/f") == b"new\n"
    assert (tree(sandbox, origin), tree(sandbox, f"{HOME}/to")) == (["d"], ["empty", "f"])


def test_a_move_that_fails_leaves_no_new_directories(user, sandbox):
    sandbox.sh("mkdir -p /tmp/d/a")
    for source, code in {"/tmp/gone": "not_found", "/etc/passwd/x": "not_found"}.items():
        with fails(code):
            move(user, source, "/tmp/d/new/x")
    with fails("internal"):
        move(user, "/tmp/d/a", "/tmp/d/a/inside/itself")
    assert tree(sandbox, "/tmp/d") == ["a"]


def test_a_move_across_filesystems_keeps_everything(user, sandbox):
    sandbox.sh(
        f"""mkdir -p {HOME}/t/sub/empty; cd {HOME}/t
        seq 100000 > sub/text; ln sub/text twin; ln -s sub/text link; ln -s gone dangling
        mkfifo fifo; echo x > $'caf\\xe9'; truncate -s 1G sparse; echo middle >> sparse
        truncate -s 2G sparse; cp /bin/true suid; chown -hR 777:778 sub link suid
        chmod 4711 suid; chmod 2750 sub; find . -exec touch -h -d @1500000000.123456789 {{}} +"""
    )
    describe = (
        "find . -printf '%p %y %m %U %G %T@ %l\\n' -type f -printf '%p %s %n\\n' | sort; "
        "cksum sub/text suid; tail -c +1073741825 sparse | head -c 7"
    )
    before = sandbox.sh(f"cd {HOME}/t; {describe}")

    move(user, "t", "/tmp/new/t")
    assert sandbox.sh(f"cd /tmp/new/t; {describe}") == before
    assert sandbox.path("/tmp/new/t/sparse").stat().st_blocks < 100
    assert sandbox.sh("ls -A /tmp/new; stat -c %U /tmp/new") == "t\nuser\n"
    assert not sandbox.path(f"{HOME}/t").exists()

    assert move(user, "/tmp/new/t/link", "link")["symlinkTarget"] == "sub/text"


@pytest.mark.daemon(rlimits={"nofile": (64, 64)})
def test_a_deep_tree_moves_across_mounts_with_its_metadata(user, sandbox):
    sandbox.sh(f"cd {HOME}; mkdir a b; mount --bind b b")
    sandbox.call(make_chain, f"{HOME}/a/top", 200, "d" * 50)
    sandbox.call(os.setxattr, f"{HOME}/a/top", "user.e2b.kind", b"top")
    assert move(user, "a/top", "b/top")["metadata"] == {"kind": "top"}
    entries = user.call("ListDir", {"path": "b/top", "depth": 1000})["entries"]
    assert (len(entries), entries[-1]["metadata"]) == (201, {"where": "deep"})
    assert tree(sandbox, f"{HOME}/a") == []


def test_a_copy_that_does_not_fit_changes_nothing(user, sandbox):
    sandbox.sh(
        "mkdir /tmp/small; mount -t tmpfs -o size=64k none /tmp/small; echo old > /tmp/small/f"
    )
    sandbox.write(f"{HOME}/d/big", b"x" * 200_000)
    for source, destination in (("d", "/tmp/small/new/d"), ("d/big", "/tmp/small/f")):
        with fails("internal", "no space left"):
            move(user, source, destination)
    assert (tree(sandbox, "/tmp/small"), sandbox.read("/tmp/small/f")) == (["f"], b"old\n")
    assert sandbox.read(f"{HOME}/d/big") == b"x" * 200_000


def test_a_move_never_destroys_its_source_by_way_of_a_mount(user, sandbox):
    sandbox.sh(
        """mkdir -p /tmp/t/{a/sub,alias,holder/mount,read-only}; cd /tmp/t; echo 1 > a/f
        mount --bind a alias; mount -t tmpfs none holder/mount; echo 2 > holder/mount/f
        mount --bind -o ro a read-only; mkdir -p binder/bound filer; mount --bind a binder/bound
        touch filer/f; mount --bind a/f filer/f"""
    )
    before = tree(sandbox, "/tmp/t")
    move(user, "/tmp/t/a/f", "/tmp/t/alias/f")
    for source, destination in (
        ("/tmp/t/a", "/tmp/t/alias/sub/a"),
        ("/tmp/t/holder", "x"),
        ("/tmp/t/holder/mount", "x"),
        ("/tmp/t/read-only/f", "x"),
        ("/tmp/t/binder", "x"),
        ("/tmp/t/binder/bound", "x"),
        ("/tmp/t/filer", "x"),
        ("/tmp/t/filer/f", "x"),
    ):
        with pytest.raises(RpcError):
            move(user, source, destination)
    assert tree(sandbox, "/tmp/t") == before
    assert not sandbox.path(f"{HOME}/x").exists()


@pytest.mark.parametrize("change", ["mv z y", "echo new > new", "echo more >> a"])
def test_a_source_that_changes_during_its_copy_is_kept(sandbox, start_daemon, change):
    sandbox.sh(f"mkdir {HOME}/t; cd {HOME}/t; echo 1 > a; ln -s a m; echo 2 > z")
    supervisor = Supervisor(sandbox, start_daemon, ["symlinkat"])
    supervisor.attach()
    supervisor.verdict = lambda call: len(sandbox.sh(f"cd {HOME}/t; {change}"))
    with fails("aborted", "changed while it was copied"):
        move(supervisor.daemon.client, f"{HOME}/t", "/tmp/new/t")
    assert "2\n" in sandbox.sh(f"cat {HOME}/t/*")
    assert not sandbox.path("/tmp/new").exists()


def test_remove_never_follows_a_link(client, sandbox):
    sandbox.sh("mkdir -p /tmp/t/{kept,d}; cd /tmp/t; touch kept/f; ln -s ../kept d/l; ln -s kept l")
    for path in ("/tmp/t/d", "/tmp/t/l/", "/tmp/t/kept/f/through"):
        remove(client, path)
    assert tree(sandbox, "/tmp/t") == ["kept", "kept/f"]


@pytest.mark.daemon(rlimits={"nofile": (64, 64)})
def test_remove_goes_to_any_depth(user, sandbox):
    sandbox.call(make_chain, f"{HOME}/top", 3000)
    remove(user, "top")
    assert not sandbox.path(f"{HOME}/top").exists()


def test_remove_refuses_what_is_surely_a_mistake(user, sandbox):
    sandbox.write(f"{HOME}/d/kept", "")
    for path in (
        "",
        "/",
        "///",
        "../..",
        "/tmp/..",
        f"{HOME}/d/.",
        f"{HOME}/d/../",
        f"{HOME}/d\0x",
    ):
        with fails("invalid_argument"):
            remove(user, path)
    assert tree(sandbox, f"{HOME}/d") == ["kept"]


def test_remove_takes_all_it_can_and_names_what_it_cannot(client, sandbox):
    sandbox.sh("mkdir -p /tmp/t/{a,b,c}; cd /tmp/t; touch {a,b,c}/f; mount --bind -o ro b b")
    with fails("permission_denied", "/tmp/t/b/f.*read-only"):
        remove(client, "/tmp/t")
    assert tree(sandbox, "/tmp/t") == ["b", "b/f"]
