"""The older part of the history: what is kept, and what a look-up finds."""

import os
import random
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from connectors.runtime import history
from connectors.runtime.history import _history
from connectors.runtime.history.archive import Archive, segments_in
from connectors.runtime.history.lines import history_line, journal_line
from connectors.runtime.history.names import Glob
from rig.waiting import wait_until

DAY = 86400


def line(event, number, identity=None, detail=None, age=0, **more):
    fields = {"correlation": f"{number:032x}", "identity": identity or f"/in/order-{number}.xml:1:2", **more}
    moment = datetime.now(UTC) - timedelta(seconds=age)
    return history_line(journal_line({"event": event, "time": moment, **fields}), 0, "info", detail)


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.setattr(_history, "FILE_LIMIT", 4000)
    monkeypatch.setattr("connectors.runtime.history.archive._LATEST_FILES", 8000)
    return Archive(tmp_path, 30 * DAY, 10**6)


@pytest.fixture
def events(tmp_path, archive):
    events = history.History(tmp_path, archive)
    yield events
    events.close()


def fill(events, numbers):
    for number in numbers:
        events.write(line("picked_up", number) + line("delivered", number))


def found(events, *texts, **options):
    return [(entry["event"], int(entry["correlation"], 16)) for entry in events.entries(texts, **options)]


@pytest.mark.parametrize("is_packed", [True, False])
def test_every_event_is_kept_in_order_and_each_message_is_found(events, archive, tmp_path, is_packed):
    fill(events, range(300))
    if is_packed:
        archive.tidy()
    assert len(segments_in(tmp_path)) > 20
    assert found(events) == [(event, number) for number in range(300) for event in ("picked_up", "delivered")]
    for number in random.Random(1).sample(range(300), 20):
        for text in (f"order-{number}.xml", f"/in/order-{number}.xml:1:2", f"{number:032x}"):
            assert found(events, text) == [("picked_up", number), ("delivered", number)]


def test_parts_and_hashed_or_odd_identities_are_followed_through_later_files(events, archive):
    events.write(line("picked_up", 901, "ab" * 32, detail="/in/a long näme.xml:1:2"))
    events.write(line("picked_up", 902, "cd" * 32, parent="f" * 32))
    events.write(line("picked_up", 903, '/in/"a\\b".xml:1:2'))
    fill(events, range(50))
    events.write(line("delivered", 901, "ab" * 32) + line("delivered", 902, "cd" * 32))
    fill(events, range(50, 100))
    archive.tidy()

    assert found(events, "a long näme.xml") == [("picked_up", 901), ("delivered", 901)]
    assert found(events, "f" * 32) == [("picked_up", 902), ("delivered", 902)]
    assert found(events, '"a\\b".xml') == [("picked_up", 903)]


def test_a_look_up_that_matches_everything_can_keep_to_the_newest_files(events, archive):
    fill(events, range(300))
    archive.tidy()
    newest = found(events, ":1:2", most_files=2)
    assert newest == found(events)[-len(newest) :]
    assert len(newest) < 100


def test_a_look_up_unpacks_only_the_files_that_have_the_name(events, archive, tmp_path):
    fill(events, range(300))
    archive.tidy()
    for segment in segments_in(tmp_path)[1:]:
        segment.packed.write_bytes(b"It would be reported if it were read.")
    assert len(found(events, "order-1.xml")) == len(found(events, f"{1:032x}")) == 2
    assert [*events.names(Glob("order-1.x?l"))] == ["/in/order-1.xml"]
    assert events.damage == []


@pytest.mark.parametrize("place", ["latest", "plain", "packed"])
def test_a_glob_finds_names_newest_first(events, archive, place):
    identities = [
        "/in/acme/1.edi:1:2",
        "/in/acme/2025/2.edi:1:2:tag",
        "/in/notacme/3.edi:-1:2",
        "/in/acme/n%C3%A4%20%25%0A.csv:1:2",
        '/in/"a\\b".txt:1:2',
        "/in/all.zip:1:2#inner/4.edi#0",
        "jira:ENG-7@5f3a",
    ]
    for number, identity in enumerate(identities):
        events.write(line("delivered", 900 + number, identity))
    events.write(line("picked_up", 999, "ab" * 32, detail="/in/a long one.pdf:1:2"))
    if place != "latest":
        fill(events, range(50))
    if place == "packed":
        archive.tidy()

    for glob, names in {
        "*.edi": ["/in/notacme/3.edi", "/in/acme/2025/2.edi", "/in/acme/1.edi"],
        "acme/*.edi": ["/in/acme/2025/2.edi", "/in/acme/1.edi"],
        "/in/*/[!12].edi": ["/in/notacme/3.edi"],
        "acme*": [],
        "n? %?.csv": ["/in/acme/nä %\n.csv"],
        '"a\\*': ['/in/"a\\b".txt'],
        "*.zip": ["/in/all.zip"],
        "ENG-*": ["ENG-7"],
        "* long *": ["/in/a long one.pdf"],
        "*a*" * 30: [],
    }.items():
        assert [*events.names(Glob(glob))] == names, glob


def test_the_oldest_go_when_it_is_too_large(events, tmp_path):
    fill(events, range(2000))
    Archive(tmp_path, 30 * DAY, 40_000).tidy()
    assert 30_000 < sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) <= 40_000
    numbers = [number for event, number in found(events) if event == "delivered"]
    assert numbers == list(range(numbers[0], 2000))


def test_what_is_too_old_goes_and_packing_makes_nothing_younger(events, archive, tmp_path):
    fill(events, range(100))
    segments = segments_in(tmp_path)
    for segment, days in zip(segments, (31, 29), strict=False):
        os.utime(segment.plain, (time.time() - days * DAY,) * 2)
    archive.tidy()
    assert segments_in(tmp_path) == segments[1:]
    Archive(tmp_path, 28 * DAY, 10**6).tidy()
    assert segments_in(tmp_path) == segments[2:]


def test_a_quiet_connector_also_forgets(events, tmp_path):
    events.write(line("delivered", 1, age=31 * DAY))
    events.close()
    os.utime(tmp_path / "history.jsonl", (time.time() - 31 * DAY,) * 2)
    events.tidy()
    assert found(events) == []


def test_a_damaged_file_is_named_and_a_lost_index_hides_nothing(events, archive, tmp_path):
    fill(events, range(100))
    archive.tidy()
    first, second, third, *_ = segments_in(tmp_path)
    first.names.unlink()
    second.names.write_bytes(b"cut sho")
    third.packed.write_bytes(third.packed.read_bytes()[:-9])

    assert found(events, "order-1.xml") == [("picked_up", 1), ("delivered", 1)]
    assert found(events, "order-12.xml") == [("picked_up", 12), ("delivered", 12)]
    assert events.damage == []
    assert len(found(events)) > 150
    assert str(third.packed) in events.damage[0]


def test_one_thread_does_all_the_packing(tmp_path, monkeypatch):
    """A new thread each time would leave 12 MB in each of glibc's heaps."""
    (tmp_path / "history").mkdir()
    threads = []
    monkeypatch.setattr(Archive, "tidy", lambda _: threads.append(threading.current_thread()))
    for count in (1, 2, 3):
        assert Archive(tmp_path, 3600, 1 << 30).tidy_soon()
        wait_until(lambda count=count: len(threads) == count, "the packing")
    assert len(set(threads)) == 1
