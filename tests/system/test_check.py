"""`doorstep check` probes stage by stage, and consumes and posts nothing."""

import pytest

from rig.scripted_door import Reply


def stages(result):
    """Each line's verdict, by its part and stage."""
    rows = [line.split() for line in result.stdout.splitlines()]
    return {f"{part} {stage}": verdict for verdict, part, stage, *_ in rows}


def test_check_passes_a_working_connector_and_touches_nothing(feed, door, make_daemon):
    feed.put(b"a", b"b")
    daemon = make_daemon(source=feed.source(), door=door.settings())

    result = daemon.command("check")

    assert result.returncode == 0
    passed = {name for name, verdict in stages(result).items() if verdict == "passed"}
    assert passed >= {"config valid", "source reachable", "door reachable", "door credential", "door flow"}
    assert [request.method for request in door.requests] == ["HEAD"]
    assert feed.left() == [b"a", b"b"]
    assert not daemon.state_dir.exists()


def test_check_says_how_many_files_would_go_and_the_oldest(inbox, door, make_daemon):
    for name in ("z-first.csv", "a.csv", "b.csv", ".hidden"):
        inbox.put(name, b"x")

    result = make_daemon(source=inbox.source(), door=door.settings()).command("check")

    [line] = [line for line in result.stdout.splitlines() if line.split()[1:3] == ["source", "files"]]
    assert line.split()[3] == "3"
    assert "z-first.csv" in line


@pytest.mark.parametrize(
    ("answer", "code", "stage", "verdict", "words"),
    [
        (401, 77, "door credential", "denied", "door.token"),
        (404, 75, "door flow", "failed", "correct door.flow"),
        (Reply(301, headers={"Location": "/moved"}), 75, "door reachable", "failed", "redirects to /moved"),
        (None, 75, "door reachable", "failed", "correct door.url"),
        (405, 0, "door flow", "skipped", "405"),
    ],
    ids=["wrong token", "no flow", "redirect", "door down", "no HEAD"],
)
def test_check_names_the_stage_at_fault(inbox, door, make_daemon, answer, code, stage, verdict, words):
    if answer:
        door.answer_probes(answer)
    else:
        door.stop()

    result = make_daemon(source=inbox.source(), door=door.settings()).command("check")

    assert (result.returncode, stages(result)[stage]) == (code, verdict)
    assert words in result.stdout
    assert "rig-secret-token" not in result.stdout + result.stderr


def test_check_finds_a_broker_unreachable_unless_it_is_offline(door, start_door, make_daemon):
    nobody = start_door()
    nobody.stop()
    source = {"type": "stomp", "brokers": [nobody.address], "queue": "/queue/orders"}
    daemon = make_daemon(source=source, door=door.settings())

    offline = daemon.command("check", "--offline")
    assert (offline.returncode, stages(offline), door.connections) == (0, {"config valid": "passed"}, 0)

    online = daemon.command("check")
    assert (online.returncode, stages(online)["source reachable"]) == (75, "failed")
    assert stages(online)["door reachable"] == "passed"
