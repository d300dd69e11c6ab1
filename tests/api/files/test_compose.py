"""POST /files/compose."""

import random

from api.files.helpers import MIB, entry, failure, small_disk


def compose(client, sources, destination, **more):
    request = {"source_paths": sources, "destination": destination, **more}
    return client.post("/files/compose", json=request)


def test_sources_are_joined_in_order_and_removed(client, sandbox):
    large = random.Random(1).randbytes(MIB)
    for path, content in ("/home/user/a", b"a"), ("/tmp/large", large), ("/home/user/empty", b""):
        sandbox.write(path, content)
    response = compose(client, ["a", "/tmp/large", "empty", "~/a"], "d/all", username="user")
    assert response.json() == entry("/home/user/d/all")
    assert sandbox.read("/home/user/d/all") == b"a" + large + b"a"
    assert sandbox.sh("ls /home/user /tmp/large 2>/dev/null; true").split() == ["/home/user:", "d"]
    assert sandbox.sh("stat -c %U /home/user/d /home/user/d/all") == "user\nuser\n"


def test_an_existing_destination_is_replaced(client, sandbox):
    sandbox.sh("cd /tmp && echo a >a && echo something longer >all && chmod 700 all")
    assert compose(client, ["/tmp/a"], "/tmp/all", username=None, unknown=[{}]).status == 200
    assert sandbox.sh("cat /tmp/all; stat -c %a /tmp/all") == "a\n700\n"


def test_a_refusal_changes_nothing(client, sandbox):
    sandbox.sh("cd; echo a >a; echo old >all; ln all hard; ln -s all soft; mkdir dir; mkfifo pipe")
    before = sandbox.sh("cd; ls -l; cat a all")
    for response, status, cause in [
        (compose(client, ["a", "missing"], "all"), 404, "/root/missing"),
        (compose(client, ["a", "a/x"], "new/all"), 404, "/root/a/x"),
        (compose(client, [], "all"), 400, "source_paths"),
        (compose(client, None, "all"), 400, "source_paths"),
        (compose(client, "a", "all"), 400, "source_paths"),
        (compose(client, ["a", 5], "all"), 400, "source_paths"),
        (compose(client, ["a\0b"], "all"), 400, "NUL"),
        (compose(client, ["a"], ""), 400, "destination"),
        (compose(client, ["a"], "dir"), 400, "directory"),
        (compose(client, ["a", "dir"], "all"), 400, "not a regular file"),
        (compose(client, ["a", "pipe"], "all"), 400, "not a regular file"),
        (compose(client, ["a", "all"], "all"), 400, "same file"),
        (compose(client, ["a", "hard"], "all"), 400, "same file"),
        (compose(client, ["a", "soft"], "all"), 400, "same file"),
        (compose(client, ["a", "all"], "soft"), 400, "same file"),
        (compose(client, ["a"], "all", username="ghost"), 401, "ghost"),
        (compose(client, ["a"] * MIB, "all"), 413, "limit"),
        (client.post("/files/compose", b""), 400, "empty"),
        (client.post("/files/compose", b'{"source_paths": ['), 400, "JSON"),
    ]:
        assert response.status == status, response
        assert cause in failure(response)[1]
    assert sandbox.sh("cd; ls -l; cat a all") == before


def test_a_full_disk_keeps_the_sources_and_the_destination(client, sandbox):
    small_disk(sandbox, "3m")
    sandbox.sh("cd /disk && head -c 1M /dev/zero | tee a >b && echo old >old")
    for destination in "/disk/old", "/disk/new":
        assert compose(client, ["/disk/a", "/disk/b"], destination).status == 507
    assert sandbox.sh("ls /disk; cat /disk/old").split() == ["a", "b", "old", "old"]


def test_names_match_in_any_case(client, sandbox):
    sandbox.write("/tmp/a", "a")
    request = {"Source_Paths": ["/tmp/a"], "DESTINATION": "/tmp/all", "userName": "user"}
    assert client.post("/files/compose", json=request).status == 200
    assert sandbox.sh("stat -c %U /tmp/all; cat /tmp/all") == "user\na"
