"""The Process service."""

from unittest.mock import ANY

import pytest

from api.contract.expected import assert_fails, assert_stream_fails


def exited(code):
    end = {"exited": True, "status": f"exit status {code}"}
    return end | {"exitCode": code, "error": end["status"]} if code else end


def signalled(description):
    return {"exitCode": -1, "status": f"signal: {description}", "error": f"signal: {description}"}


def events(stream):
    return [response["event"] for response in stream]


@pytest.mark.parametrize(
    ("script", "options", "data", "end"),
    [
        ("echo out", {}, [{"stdout": "b3V0Cg=="}], exited(0)),
        ("echo err >&2", {}, [{"stderr": "ZXJyCg=="}], exited(0)),
        ("printf tty", {"pty": {"size": {"cols": 80, "rows": 24}}}, [{"pty": "dHR5"}], exited(0)),
        ("exit 3", {}, [], exited(3)),
        ("kill -KILL $$", {}, [], signalled("killed")),
        ("kill -TERM $$", {}, [], signalled("terminated")),
        ("kill -SEGV $$", {}, [], signalled("segmentation fault")),
    ],
)
def test_the_events_of_a_command(user, each_codec, script, options, data, end):
    request = {"process": {"cmd": "/bin/sh", "args": ["-c", script]}, "stdin": False, **options}
    assert events(user.stream("Start", request)) == [
        {"start": {"pid": ANY}},
        *({"data": each} for each in data),
        {"end": end},
    ]


def test_a_terminal_has_the_size_asked_for(user):
    assert user.run("stty size", pty={"size": {"cols": 132, "rows": 43}}).pty == b"43 132\r\n"


@pytest.mark.parametrize(("program", "code"), [("unknown", 127), ("/home/user/docs/note.txt", 126)])
def test_a_program_that_cannot_run_starts_and_says_why(user, program, code):
    process = user.run([program])
    assert process.end == exited(code)
    assert program.encode() in process.stderr


def test_a_missing_directory_starts_nothing(user):
    request = {"process": {"cmd": "true", "cwd": "/missing"}}
    assert_stream_fails(user.stream("Start", request), "invalid_argument")


def test_a_deadline_ends_the_stream_with_no_end_event(user):
    process = user.start(["sleep", "60"], headers={"Connect-Timeout-Ms": 500})
    assert_stream_fails(process.stream, "deadline_exceeded")


def test_a_process_from_start_to_finish(user, each_codec):
    config = {"cmd": "sleep", "args": ["60"], "envs": {"NAME": "value"}, "cwd": "docs"}
    process = user.start(["sleep", "60"], envs=config["envs"], cwd="docs", tag="idle")
    by_pid = {"process": {"pid": process.pid}}
    kill = {"signal": "SIGNAL_SIGKILL"}
    assert user.call("List") == {
        "processes": [{"config": config, "pid": process.pid, "tag": "idle"}]
    }

    assert user.call("SendInput", {"process": {"tag": "idle"}, "input": {"stdin": b"hi"}}) == {}
    for _ in "open", "closed":
        assert user.call("CloseStdin", by_pid) == {}
    with user.client_stream("StreamInput") as stream:
        stream.send({"start": by_pid})
        stream.send({"keepalive": {}})
        assert stream.finish() == {}

    for incomplete in by_pid, kill:
        assert_fails(lambda call=incomplete: user.call("SendSignal", call), "unimplemented")
    assert user.call("SendSignal", by_pid | kill) == {}
    assert process.wait().end == signalled("killed")

    ending = [{"start": {"pid": process.pid}}, {"end": signalled("killed")}]
    assert events(user.stream("Connect", by_pid)) == ending
    assert_fails(lambda: user.call("SendSignal", by_pid | kill), "not_found")
    assert user.call("List") == {}


def test_connect_to_an_unknown_process(user):
    assert_stream_fails(user.stream("Connect", {"process": {"pid": 99999}}), "not_found")
