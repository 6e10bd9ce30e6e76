"""What `status` and `parked` tell of sinks and parts, through real processes."""

import json
import os
import pty
import re
import select
import subprocess
from contextlib import closing

import pytest

from rig.commands import BIN_DIR
from rig.scripted_door import Gate, Reply
from rig.waiting import wait_until
from tests.fanout.test_parts import LINES, lines
from tests.system.operating import NEVER_BY_ITSELF, done, parked, refusing, state_becomes, status_of


def shown(daemon):
    """The text of `status`, with single spaces."""
    return re.sub(" +", " ", daemon.command("status").stdout)


def test_each_sink_has_a_line_and_the_holder_is_named_running_or_stopped(feed, door, audit, with_two):
    feed.put(b"a")
    audit.answer(Reply(422, body=b"no total"))
    daemon = with_two(feed.source(), delivery=NEVER_BY_ITSELF).start()
    state_becomes(daemon, "held")
    daemon.wait_for("delivered")

    text = shown(daemon)
    assert "\n orders idle 0 1 0 -\n audit held 1 0 0 -\n" in text
    assert "\n sink audit\n" in text
    assert f"`doorstep park {daemon.config_file} --sink audit`" in text

    daemon.stop()
    status, _ = status_of(daemon)
    assert (status["held"]["sink"], status["held"]["reply"]) == ("audit", "no total")
    assert [bool(sink["held"]) for sink in status["sinks"]] == [False, True]


def test_two_sinks_that_hold_are_both_shown(inbox, door, audit, with_two):
    inbox.put("a", b"a")
    door.answer(Reply(422, body=b"no total"))
    audit.answer(Reply(503, body=b"closed"))
    daemon = with_two(inbox.source(), delivery=NEVER_BY_ITSELF).start()
    daemon.wait_for("refused")
    status, _ = state_becomes(daemon, "door unavailable")

    assert status["next_step"].endswith("--sink audit`.")
    assert re.findall(r"^ sink (\w+)$", shown(daemon), re.MULTILINE) == ["orders", "audit"]


def test_a_paused_sink_and_its_buffer_are_shown_running_stopped_and_without_a_config(inbox, door, with_two):
    daemon = with_two(inbox.source(after="delete"), audit_keys={"buffer": "1MiB"}).start()
    daemon.wait_for("started")
    done(daemon, "pause", "--sink", "audit")
    for name in "abcd":
        inbox.put(name, b"x" * 512)
    wait_until(lambda: not inbox.names(), "the files to be settled")
    line, step = (
        "\n audit paused 4 0 0 4.0KiB of 1.0MiB\n",
        f"`doorstep resume {daemon.config_file} --sink audit`",
    )

    running = shown(daemon)
    daemon.stop()
    stopped = shown(daemon)

    assert [(line in text, step in text) for text in (running, stopped)] == [(True, True)] * 2
    assert "\n orders stopped 0 4 0 -\n" in stopped
    del daemon.config["sinks"]["audit"]
    daemon.write_config()
    assert "audit: the config no longer has it" in shown(daemon)
    daemon.config["sinks"]["orders"]["colour"] = 1
    daemon.write_config()
    assert "\n audit paused 4 0 0 4.0KiB\n" in shown(daemon)


def test_a_paused_connector_is_resumed_as_a_whole(inbox, with_two):
    daemon = with_two(inbox.source()).start()
    daemon.wait_for("started")
    done(daemon, "pause")
    assert status_of(daemon)[0]["next_step"] == f"Run `doorstep resume {daemon.config_file}`."


def test_a_parents_progress_is_shown_running_and_stopped_until_it_is_gone(inbox, door, make_daemon):
    inbox.put("big.txt", lines(20_000, 200))
    door.answer(202, 202, 202, 422)
    daemon = make_daemon(source=inbox.source(), door=door.settings(), parts={**LINES, "batch": 10}).start()
    state_becomes(daemon, "held")

    assert re.search(
        r"splitting \S+/big.txt:.*\n progress \d\d?% of 4.0MiB read: [\d,]+ records, 3 parts done",
        shown(daemon),
    )
    daemon.stop()
    assert re.search(r"splitting \S+/big.txt:.*\n progress every sink is done with 30 records", shown(daemon))
    assert status_of(daemon)[0]["held"]["identity"].endswith("##31")

    (inbox.path / "big.txt").unlink()
    status, _ = status_of(daemon)
    assert ("splitting" in status, status["held"]) == (False, None)


def test_the_next_step_for_a_malformed_parent_is_no_retry(inbox, door, make_daemon):
    inbox.put("a.json", b"[1, }")
    daemon = make_daemon(source=inbox.source(), door=door.settings(), parts={"split": "json"}).start()
    status, _ = state_becomes(daemon, "held")
    assert status["held"]["malformed"]
    assert ("doorstep retry" in status["next_step"], "--sink" in status["next_step"]) == (False, False)

    done(daemon, "park")
    assert "(not yet routed)" in done(daemon, "parked list")


def test_once_shows_how_far_it_is_in_one_large_file(inbox, door, make_daemon):
    inbox.put("big.txt", lines(3))
    door.answer(202, gate := Gate())
    config = make_daemon(source=inbox.source(), door=door.settings(), parts=LINES).config_file
    screen, terminal = pty.openpty()
    env, seen = {"TERM": "xterm", "LANG": "C.UTF-8", "COLUMNS": "120"}, bytearray()

    def shows_progress():
        if select.select([screen], [], [], 0)[0]:
            seen.extend(os.read(screen, 65536))
        return b"100% of 24B read: 3 records, 1 part done" in seen

    with closing(os.fdopen(screen)), closing(os.fdopen(terminal)):
        process = subprocess.Popen([BIN_DIR / "doorstep-file", config, "--once"], stderr=terminal, env=env)
        try:
            wait_until(shows_progress, "the bar to show the file's progress")
        finally:
            gate.release()
            process.kill()
            process.wait()
    assert (b"0/1" in seen, b"1/1" in seen) == (True, False)


@pytest.fixture
def both_parked(inbox, door, audit, with_two):
    inbox.put("a", b"a")
    inbox.put("b", b"b")
    door.answer(refusing(b"a"))
    audit.answer(422)
    daemon = with_two(inbox.source(after="delete"), delivery={"park_after": 1})
    daemon.once()
    return daemon


def test_parked_messages_name_their_sink_and_are_chosen_by_it(both_parked, door, audit, tmp_path):
    daemon = both_parked
    [own] = parked(daemon, "--sink", "orders")
    assert [entry["sink"] for entry in parked(daemon, "--sink", "audit")] == ["audit"] * 2
    assert re.search(rf"^ID +SINK .*^{own['id']} +orders ", done(daemon, "parked list"), re.M | re.S)
    assert re.findall(r"^sink +(\w+)", done(daemon, "parked show", "--all", "--sink", "orders"), re.M) == [
        "orders"
    ]
    done(daemon, "parked export", "--all", "--sink", "orders", "--to", tmp_path / "out")
    assert [json.loads(path.read_text())["sink"] for path in (tmp_path / "out").glob("*.json")] == ["orders"]

    refused = daemon.command("parked drop", str(own["id"]), "--sink", "audit", "--yes")
    assert (refused.returncode, "not parked for audit" in refused.stderr) == (1, True)
    assert done(daemon, "parked drop", "--all", "--sink", "adit", "--yes") == "Nothing is parked for adit.\n"
    door.answer(202)
    audit.answer(202)
    done(daemon, "parked replay", "--all", "--sink", "audit")
    assert (door.bodies, audit.bodies, parked(daemon)) == ([b"b"], [b"a", b"b"], [own])
    done(daemon, "parked drop", "--all", "--sink", "orders", "--yes")
    assert parked(daemon) == []


def test_one_plain_sink_shows_nothing_of_sinks_and_still_answers_to_its_name(inbox, door, make_daemon):
    inbox.put("a", b"a")
    door.answer(422)
    daemon = make_daemon(source=inbox.source(), door=door.settings(), delivery={"park_after": 1})
    daemon.once()

    assert [len(parked(daemon, "--sink", name)) for name in ("door", "extract")] == [1, 0]
    for verb, *arguments in (["status"], ["parked list"], ["trace", "a"], ["config show"]):
        for form in ([], ["--json"]):
            text = daemon.command(verb, *arguments, *form).stdout.replace(str(daemon.folder), "")
            assert text
            assert not re.search("sink|parts|course|splitting", text, re.IGNORECASE), verb
