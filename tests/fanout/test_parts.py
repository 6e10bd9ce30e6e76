"""One message as many, through real processes. The formats themselves are tested in tests/parts."""

import gzip
import io
import json
import re
import zipfile

import pytest

from rig.scripted_door import Silence
from rig.waiting import wait_until
from tests.system.operating import NEVER_BY_ITSELF, done, parked, refusing, state_becomes, status_of

MIB = 1024 * 1024
LINES = {"split": "lines"}


def lines(count, width=0):
    return b"".join(b"%07d%b\n" % (number, b"." * width) for number in range(count))


def zipped(members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for name, body in members.items():
            writer.writestr(name, body)
    return archive.getvalue()


def without_repeats(door):
    """What a flow that drops repeats has."""
    firsts = {}
    for post in door.accepted:
        firsts.setdefault(post.identity, post.body)
    return list(firsts.values())


@pytest.fixture
def splitting(make_daemon, door):
    return lambda source, parts, **config: make_daemon(
        source=source, parts=parts, **{"door": door.settings(), **config}
    )


@pytest.mark.slow
def test_a_message_goes_in_batches_and_is_settled_after_the_last(feed, door, splitting):
    feed.put(b"id\n1\n2\n3\n")
    daemon = splitting(feed.source(), {"split": "csv", "batch": 2})

    assert daemon.once() == 0

    [split] = door.journal("split")
    assert door.bodies == [b"id\n1\n2\n", b"id\n3\n"]
    assert [post.identity for post in door.posts] == [f"{split['identity']}##{first}" for first in (1, 3)]
    assert (split["parts"], split["records"], feed.left()) == (2, 3, [])
    picked = door.journal("picked_up", parent=split["correlation"])
    assert [event["correlation"] for event in picked] == [post.correlation for post in door.posts]


def test_members_fill_templates_as_text(inbox, door, splitting):
    inbox.put("export.zip", zipped({"eu/a.json": b"[]", "b&c=d.xml": b"<b/>"}))
    inbox.put("plain.txt", b"plain")
    endpoint = {"endpoint": f"{door.url}/{{name}}/{{part}}?member={{member}}"}

    assert splitting(inbox.source(after="delete"), {"unpack": True}, door=endpoint).once() == 0

    assert [(post.path, post.headers["content-disposition"], post.body) for post in door.posts] == [
        ("/export.zip/1?member=eu%2Fa.json", 'attachment; filename="a.json"', b"[]"),
        ("/export.zip/1?member=b%26c%3Dd.xml", 'attachment; filename="b&c=d.xml"', b"<b/>"),
        ("/plain.txt/1?member=plain.txt", 'attachment; filename="plain.txt"', b"plain"),
    ]


def test_members_are_routed_and_one_that_no_sink_wants_is_parked_alone(inbox, door, audit, with_two):
    inbox.put("export.zip", zipped({"a.xml": b"a", "b.csv": b"b", "README": b"read me"}))
    daemon = with_two(
        inbox.source(after="delete"),
        {"when": {"member": "*.xml"}},
        {"when": {"member": "*.*"}},
        parts={"unpack": True},
    )
    assert daemon.once() == 75
    assert (door.bodies, audit.bodies, inbox.names()) == ([b"a"], [b"a", b"b"], [])
    assert parked(daemon)[0]["identity"].endswith("#README#1")

    daemon.config["sinks"]["audit"]["when"] = None
    daemon.write_config()
    done(daemon, "parked replay", "--all")
    assert (door.bodies, audit.bodies) == ([b"a"], [b"a", b"b", b"read me"])


def test_a_part_whose_route_is_corrected_half_way_takes_the_new_one(inbox, door, audit, with_two):
    inbox.put("export.zip", zipped({"a.xml": b"a", "b.csv": b"b"}))
    door.answer(422)
    rules = {"when": {"member": "*.xml"}}, {"when": {"member": "*.csv"}}
    daemon = with_two(inbox.source(after="delete"), *rules, parts={"unpack": True}).start()
    audit.wait_for_accepted()
    assert daemon.stop() == 0

    daemon.config["sinks"]["orders"]["when"] = {"member": "*.json"}
    daemon.config["sinks"]["audit"]["when"] = None
    assert daemon.once() == 0
    assert (door.bodies, audit.bodies) == ([], [b"b", b"a"])


def test_the_ceiling_applies_to_each_part(inbox, door, splitting, tmp_path):
    (tmp_path / "flow.md").write_text("---\nmax_bytes: 100\n---\n")
    inbox.put("large", lines(100))
    settings = door.settings(flow_file="flow.md", ceiling_key="max_bytes")

    assert splitting(inbox.source(), {**LINES, "batch": 500}, door=settings).once() == 0

    assert b"".join(door.bodies) == lines(100)
    assert max(map(len, door.bodies)) == 96


def test_a_refused_part_is_parked_alone(feed, door, splitting):
    feed.put(b"a\nbad\nc\n")
    door.answer(refusing(b"bad\n"))
    daemon = splitting(feed.source(), LINES, delivery=NEVER_BY_ITSELF).start()
    status, _ = state_becomes(daemon, "held")
    assert status["held"]["identity"].endswith("##2")

    done(daemon, "park")
    door.wait_for_accepted(2)
    door.answer(202)
    done(daemon, "parked replay", "--all")

    assert daemon.stop() == 0
    assert (door.bodies, feed.left()) == ([b"a\n", b"c\n", b"bad\n"], [])


@pytest.mark.parametrize("width", [0, 5000], ids=["in memory", "streamed"])
@pytest.mark.parametrize("is_killed", [True, False])
def test_it_resumes_half_way_under_the_same_identities(inbox, door, splitting, width, is_killed):
    inbox.put("orders.txt", body := lines(2000, width))
    door.answer(*[202] * 100, Silence() if is_killed else 503)
    daemon = splitting(inbox.source(after="delete"), {**LINES, "batch": 10}).start()
    last = door.wait_for_posts(101)[100]
    shown = status_of(daemon)[0]["splitting"]
    assert (shown["size"], shown["parts"]) == (len(body), 100)
    daemon.kill() if is_killed else daemon.stop()

    door.answer(202)
    assert daemon.once() == 0

    assert b"".join(door.bodies) == body
    assert (door.accepted[100].identity, door.accepted[100].correlation) == (last.identity, last.correlation)
    assert inbox.names() == []


@pytest.mark.slow
def test_a_queue_message_resumes_half_way(broker, door, splitting):
    queue = broker.new_queue()
    broker.publish(queue, lines(40), id="batch-1")
    door.answer(*[202] * 25, Silence())
    daemon = splitting(broker.source(queue), LINES).start()
    door.wait_for_posts(26)
    daemon.kill()

    door.answer(202)
    assert daemon.once() == 0
    assert (b"".join(door.bodies), broker.drain(queue)) == (lines(40), [])


@pytest.mark.parametrize("batch", [3, 50])
def test_a_batch_size_that_changes_half_way_loses_no_record_at_a_flow_that_drops_repeats(
    inbox, door, splitting, batch
):
    inbox.put("orders.txt", lines(100))
    door.answer(202, 202, Silence())
    daemon = splitting(inbox.source(after="delete"), {**LINES, "batch": 10}).start()
    unanswered = door.wait_for_posts(3)[2]
    daemon.kill()
    unanswered.status = 202

    door.answer(202)
    daemon.config["parts"]["batch"] = batch
    assert daemon.once() == 0

    assert set(b"".join(without_repeats(door)).splitlines()) == set(lines(100).splitlines())


@pytest.mark.parametrize("width", [0, 5000], ids=["in memory", "streamed"])
def test_a_parent_that_changes_meanwhile_starts_anew(inbox, door, splitting, width):
    inbox.put("orders.txt", lines(1000, width))
    door.answer(202, 202, 503)
    daemon = splitting(inbox.source(after="delete"), {**LINES, "batch": 10}).start()
    daemon.wait_for("unavailable")
    inbox.put("orders.txt", changed := b"new\n" + lines(1000, width))
    daemon.wait_for("withdrawn")

    door.answer(202)
    inbox.wait_for_names()
    assert b"".join(door.bodies[2:]) == changed


def test_a_streamed_file_that_is_rewritten_in_place_unnoticed_is_not_deleted(inbox, door, splitting):
    inbox.put("orders.txt", lines(1000, 5000))
    door.answer(503)
    daemon = splitting(inbox.source(after="delete"), {**LINES, "batch": 100}).start()
    daemon.wait_for("split")
    inbox.rewrite("orders.txt", b"changed")

    door.answer(202)
    inbox.wait_for_names()
    assert door.bodies[10].startswith(b"changed")


def test_a_malformed_record_holds_the_parent_and_a_corrected_body_replaces_it(
    feed, door, splitting, tmp_path
):
    feed.put(b'[1, 2,\n3, {"a": }]', b"[9]")
    daemon = splitting(feed.source(), {"split": "json"}).start()
    status, _ = state_becomes(daemon, "held")
    assert "line 2" in status["held"]["reply"]
    assert daemon.wait_for("malformed")["parts"] == 3
    assert [*map(json.loads, door.bodies)] == [[1], [2], [3]]

    done(daemon, "park")
    door.wait_for_accepted(4)
    assert "line 2" in daemon.command("parked replay", "--all").stderr
    assert len(door.posts) == 4
    (tmp_path / "fixed").write_bytes(b"[2, 3, 4]")
    done(daemon, "parked replay", str(parked(daemon)[0]["id"]), "--body", tmp_path / "fixed")

    assert [*map(json.loads, without_repeats(door))] == [[1], [2], [3], [9], [2], [3], [4]]


@pytest.mark.parametrize("park_after", [None, 1])
def test_a_damaged_archive_that_is_too_large_to_park_stays_where_it_is(inbox, door, splitting, park_after):
    inbox.put("orders.txt.gz", gzip.compress(lines(1000, 5000), 0)[:-20])
    inbox.put("next.txt", b"next\n")
    parts = {**LINES, "unpack": True}
    daemon = splitting(inbox.source(after="delete"), parts, delivery={"park_after": park_after}).start()
    if not park_after:
        assert "truncated" in state_becomes(daemon, "held")[0]["held"]["reply"]
        assert "stays at its source" in done(daemon, "park")

    inbox.wait_for_names("orders.txt.gz")
    assert (door.bodies, parked(daemon)) == ([b"next\n"], [])
    assert status_of(daemon)[0]["passed_over"]["count"] == 1


@pytest.mark.slow
def test_a_parent_without_records_is_kept_unless_the_operator_says_otherwise(feed, door, splitting):
    feed.put(b"4711,widget,3\n", b"id\n1\n")
    daemon = splitting(feed.source(), {"split": "csv"})
    assert daemon.once() == 75
    assert (door.bodies, len(feed.left()) + len(parked(daemon))) == ([b"id\n1\n"], 1)

    feed.put(b"id,total\n")
    daemon.config["parts"]["empty"] = "drop"
    assert daemon.once() == 0
    assert (len(door.posts), feed.left(), bool(daemon.events("empty"))) == (1, [], True)


@pytest.fixture
def with_parked_parent(inbox, door, splitting):
    """Two records went, and the third was too long."""
    inbox.put("a.txt", b"a\nb\n" + b"c" * 200 + b"\n")
    daemon = splitting(inbox.source(after="keep"), {**LINES, "max_record": 100}, delivery={"park_after": 1})
    assert daemon.once() == 75
    assert door.bodies == [b"a\n", b"b\n"]
    return daemon


def test_a_correction_without_records_does_not_replace_the_original(with_parked_parent, tmp_path):
    (tmp_path / "fixed").write_bytes(b"\n")
    [entry] = parked(with_parked_parent)
    replayed = with_parked_parent.command("parked replay", str(entry["id"]), "--body", tmp_path / "fixed")
    assert (replayed.returncode, "no record was found" in replayed.stderr) == (1, True)
    assert parked(with_parked_parent)[0]["size"] == entry["size"]


def test_a_replay_goes_on_where_it_stopped_and_a_resend_starts_anew(with_parked_parent, door):
    daemon = with_parked_parent
    daemon.config["parts"]["max_record"] = None
    done(daemon, "resend", "a.txt")
    assert daemon.once() == 0
    assert [body[:1] for body in door.bodies[2:]] == [b"a", b"b", b"c"]
    done(daemon, "parked replay", "--all")
    assert [body[:1] for body in door.bodies[5:]] == [b"c"]


def test_a_sink_whose_route_is_corrected_half_way_gets_the_parts_that_it_had_skipped(
    inbox, door, audit, with_two
):
    inbox.put("export.zip", zipped({"prices": b"p", "orders": b"o"}))
    door.answer(refusing(b"o"))
    daemon = with_two(inbox.source(after="delete"), None, {"when": {"member": "P*"}}, parts={"unpack": True})
    daemon.start().wait_for("refused")
    assert daemon.stop() == 0

    door.answer(202)
    daemon.config["sinks"]["audit"]["when"] = {"member": "p*"}
    assert daemon.once() == 0
    assert (door.bodies, audit.bodies) == ([b"p", b"o"], [b"p"])


@pytest.mark.parametrize(
    ("parts", "head", "record", "joiner", "tail"),
    [
        (LINES, "", "n{}", "\n", "\n"),
        ({"split": "csv"}, "sep=;\nid;text\n", 'n{};"a\nb"', "\n", "\n"),
        ({"split": "json", "at": "orders"}, '{"orders": [', '"n{}"', ",", "]}"),
        ({"split": "xml", "at": "o"}, '<r xmlns="urn:x"><day>', "<o>n{}</o>", "", "</day></r>"),
    ],
    ids=["lines", "csv", "json", "xml"],
)
def test_a_smaller_batch_half_way_repeats_no_record(
    inbox, door, splitting, parts, head, record, joiner, tail
):
    inbox.put("orders", (head + joiner.join(map(record.format, range(50))) + tail).encode())
    daemon = splitting(inbox.source(after="delete"), dict(parts))
    for batch in (10, 7):
        door.answer(202, 202, 202, 413)
        daemon.config["parts"]["batch"] = batch
        daemon.start().wait_for("too_large")
        assert daemon.stop() == 0

    door.answer(202)
    daemon.config["parts"]["batch"] = 4
    assert daemon.once() == 0

    numbers = [[*map(int, re.findall(rb"n(\d+)", body))] for body in door.bodies]
    assert [number for batch in numbers for number in batch] == [*range(50)]
    assert [*map(len, numbers)] == [10, 10, 10, 7, 3, 7, 3]
    assert [int(post.identity.rpartition("#")[2]) for post in door.accepted] == [
        batch[0] + 1 for batch in numbers
    ]


def test_parts_go_to_both_sinks_in_order_while_one_lags(feed, door, audit, with_two):
    feed.put(b"a\nb\n", b"c\nd\n", b"e\n")
    audit.answer(503)
    daemon = with_two(feed.source(), parts=LINES).start()
    door.wait_for_accepted(5)
    assert daemon.stop() == 0

    audit.answer(202)
    assert daemon.once() == 0
    assert b"".join(door.bodies) == b"".join(audit.bodies) == b"a\nb\nc\nd\ne\n"


@pytest.mark.slow
def test_a_queue_message_over_the_memory_guard_is_split_from_disk(start_rabbitmq, door, splitting):
    broker = start_rabbitmq(config={"max_message_size": 200 * MIB})
    queue = broker.new_queue()
    broker.publish(queue, body := lines(140, MIB), id="large")
    daemon = splitting(broker.source(queue), {**LINES, "batch": 4}).start()
    daemon.wait_for("split", timeout=120)
    wait_until(lambda: len(door.accepted) == 35, "all parts")
    assert b"".join(door.bodies) == body
