"""`doorstep trace` across a folder, with a glob, and in the history of an older version."""

import json
from datetime import UTC, datetime, timedelta

from connectors.operate.inspecting.trace import MOST_MATCHES
from connectors.runtime.history.archive import segments_in
from rig.commands import doorstep


def delivered(found):
    events = found["events"]
    return [
        event["identity"].rpartition("/")[2].partition(":")[0]
        for event in events
        if event["event"] == "delivered"
    ]


def test_a_folder_says_where_a_file_arrived(fleet, add):
    for name, files in {"acme": ["a.edi", "b[1].edi"], "idle": [], "zeta": ["a.edi", "b1.edi"]}.items():
        inbox = add(name)
        for file in files:
            inbox.put(file, b"x")
    assert doorstep("run", fleet.configs, "--once").returncode == 0

    def where(wanted, exit_code=0):
        traced = doorstep("trace", fleet.configs, wanted, "--json")
        assert traced.returncode == exit_code, traced.stderr
        return {each["connector"]: sorted(delivered(each)) for each in json.loads(traced.stdout)}

    assert where("a.edi") == {"acme": ["a.edi"], "zeta": ["a.edi"]}
    assert where("b[1].edi") == {"acme": ["b[1].edi"]}
    assert where("b[12].edi") == {"zeta": ["b1.edi"]}
    assert where("acme/*.edi") == {"acme": ["a.edi", "b[1].edi"]}
    assert where("*.xml", exit_code=1) == {}

    (fleet.configs / "broken.toml").write_text("[source")
    traced = doorstep("trace", fleet.configs, "b1.edi")
    assert (traced.returncode, traced.stdout.splitlines()[0]) == (78, "== zeta ==")
    assert traced.stderr.startswith("broken: ")


def test_a_glob_that_matches_very_many_shows_the_newest_and_says_so(make_daemon, inbox, door):
    names = [f"order {number:02}.xml" for number in range(MOST_MATCHES + 5)]
    for name in names:
        inbox.put(name, b"x")
    daemon = make_daemon(source=inbox.source(after="delete"), door=door.settings(), delivery={"in_flight": 1})
    assert daemon.once() == 0

    found = json.loads(daemon.command("trace", "order *", "--json").stdout)
    assert found["has_more"]
    newest = [post.identity for post in door.accepted[-MOST_MATCHES:]]
    assert [event["identity"] for event in found["events"] if event["event"] == "delivered"] == newest
    assert f"the newest {MOST_MATCHES} that match" in daemon.command("trace", "*").stdout
    assert "the newest" not in daemon.command("trace", "order 0?.xml").stdout


def test_a_glob_finds_a_parked_message_whose_events_are_gone(start_daemon, inbox, door):
    door.answer(422)
    inbox.put("a.edi", b"x")
    daemon = start_daemon(source=inbox.source(after="delete"), door=door.settings())
    daemon.wait_for("refused")
    assert daemon.command("park").returncode == 0
    daemon.stop()
    (daemon.state_dir / "history.jsonl").unlink()
    assert "/a.edi: parked under the id" in daemon.command("trace", "*.edi").stdout


def test_a_stopped_source_is_asked_without_loading_what_notices_need(make_daemon, inbox, door, hook):
    inbox.put("a.edi", b"x")
    daemon = make_daemon(source=inbox.source(), door=door.settings(), notify=hook.settings())
    traced = doorstep("trace", daemon.config_file, "a.edi", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert traced.stdout.startswith("Now: a.edi: ")
    assert "pydantic" in traced.stderr
    assert "apprise" not in traced.stderr


def test_the_two_files_of_an_older_version_are_read_and_then_archived(make_daemon, inbox, door):
    """Its lines are the log's, without `seq`. Each has its newline before it, so the last has none."""
    daemon = make_daemon(source=inbox.source(after="delete"), door=door.settings())
    daemon.state_dir.mkdir(mode=0o700)
    moment = (datetime.now(UTC) - timedelta(days=10)).isoformat().replace("+00:00", "Z")

    def write_old(file, name, correlation):
        about = {"connector": "orders", "correlation": correlation, "identity": f"/in/{name}:1:2", "size": 2}
        lines = [
            {"time": moment, "level": "info", "event": event, **about} for event in ("picked_up", "delivered")
        ]
        (daemon.state_dir / file).write_text(
            "".join("\n" + json.dumps(line, separators=(",", ":")) for line in lines)
        )

    def traced(wanted):
        found = json.loads(daemon.command("trace", wanted, "--json").stdout)
        assert found["warnings"] == []
        return delivered(found)

    write_old("history.1.jsonl", "older.xml", "a" * 32)
    write_old("history.jsonl", "old.xml", "b" * 32)
    assert traced("old*") == ["older.xml", "old.xml"]

    inbox.put("new.xml", b"x")
    daemon.start().wait_for("delivered")
    daemon.process.wait_until(
        lambda: [each for each in segments_in(daemon.state_dir) if not each.plain.exists()], "a packed file"
    )
    assert b"older.xml" in segments_in(daemon.state_dir)[0].read()
    assert b"older.xml" not in (daemon.state_dir / "history.1.jsonl").read_bytes()
    assert traced("older.xml") == traced("a" * 32) == ["older.xml"]
    assert traced("*.xml") == ["older.xml", "old.xml", "new.xml"]


def test_a_path_tells_apart_files_of_one_name_in_two_subfolders(make_daemon, inbox, door):
    for partner in ("acme", "zeta"):
        (inbox.path / partner).mkdir()
        (inbox.path / partner / "1.xml").write_bytes(b"x")
    daemon = make_daemon(source=inbox.source(after="delete", recursive=True), door=door.settings())
    assert daemon.once() == 0

    def partners(wanted):
        events = json.loads(daemon.command("trace", wanted, "--json").stdout or "{}").get("events", [])
        return {event["identity"].split("/")[-2] for event in events}

    assert partners("acme/1.xml") == partners(inbox.path / "acme/1.xml") == {"acme"}
    assert partners("1.xml") == {"acme", "zeta"}
    assert partners("other/1.xml") == set()
