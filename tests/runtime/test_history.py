"""The history's files: their bound, and what a crash or damage leaves readable."""

import json
import os
import random
import resource
from datetime import UTC, datetime

import pytest

from connectors.runtime import history
from connectors.runtime.history import _history
from connectors.runtime.history.lines import history_line, journal_line, journal_part, parse


def line(number, detail=None):
    event = {"event": "delivered", "time": datetime.now(UTC), "correlation": str(number), "identity": "a"}
    return history_line(journal_line(event), number, "info", detail)


def numbers(entries):
    return [int(entry["correlation"]) for entry in entries]


@pytest.fixture
def events(tmp_path):
    events = history.History(tmp_path)
    yield events
    events.close()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "history.jsonl"


def test_the_history_keeps_the_latest_events_within_its_bound(events, tmp_path, monkeypatch):
    monkeypatch.setattr(_history, "FILE_LIMIT", 2000)
    for number in range(500):
        events.write(line(number))
    kept = numbers(events.entries())
    assert len(kept) >= 10
    assert kept == list(range(500 - len(kept), 500))
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 4000


def test_reading_backwards_gives_the_same_events_wherever_the_chunks_end(events, monkeypatch):
    monkeypatch.setattr(_history, "FILE_LIMIT", 5000)
    chance = random.Random(1)
    for number in range(60):
        events.write(line(number, "x" * chance.randrange(200)))
    for chunk in range(1, 400, 7):
        monkeypatch.setattr(_history, "_CHUNK", chunk)
        assert list(events.latest(10_000)) == list(events.entries())[::-1]
    assert 0 < len(list(events.latest(1000))) < 10
    assert events.damage == []


def test_a_line_torn_at_any_byte_raises_no_alarm_and_spoils_no_other(events, file):
    for torn in [*(line(2)[:cut] for cut in range(len(line(2)) - 1)), bytes(100)]:
        file.write_bytes(line(1) + torn)
        assert numbers(events.entries()) == [1]
        events.write(line(3))
        events.close()
        assert numbers(events.entries()) == [1, 3]
    assert events.damage == []


def changed(**fields):
    entry = json.loads(line(2)) | fields
    return json.dumps({name: value for name, value in entry.items() if value is not ...}).encode()


@pytest.mark.parametrize(
    "damaged",
    [
        line(2)[:40],
        line(2).replace(b'"a"', b'"\xff"'),
        *(b"[]", b"7", b"null", b"{}", b'"text"', b"[" * 5000, bytes(10)),
        *(changed(**{name: ...}) for name in ("event", "time", "correlation", "identity")),
        *(changed(**{name: 1.5}) for name in ("event", "time", "correlation", "identity", "detail", "seq")),
        *(changed(time=time) for time in ("soon", "2026-13-01T00:00Z", "0001-01-01T00:00Z", "2026-01-01")),
        changed(other={"nested": 1}),
        changed(status=None),
        changed(seq=-1),
    ],
    ids=lambda _: "",
)
def test_a_damaged_line_is_named_and_the_rest_is_read(events, file, damaged):
    file.write_bytes(line(1) + damaged + b"\n" + line(3))
    assert numbers(events.entries()) == [1, 3]
    [report] = events.damage
    assert f"{file} is damaged: 1 of" in report


def test_no_changed_byte_brings_the_detail_into_the_journal():
    whole = line(1, "confidential")
    for place in range(len(whole)):
        for byte in b'x"\\ 0,':
            if (entry := parse(whole[:place] + bytes([byte]) + whole[place + 1 :])) and "seq" in entry:
                assert "confidential" not in str(journal_part(entry))


def test_a_removed_file_is_begun_anew(events, file):
    events.write(line(1))
    file.unlink()
    events.close()
    events.write(line(2))
    assert numbers(events.entries()) == [2]


@pytest.mark.parametrize("disk_size", [10**6, 10**12], ids=["small", "nearly full"])
def test_the_history_leaves_most_of_the_last_megabyte_free(events, tmp_path, monkeypatch, disk_size):
    def used():
        return sum(path.stat().st_size for path in tmp_path.iterdir())

    def disk(_):
        free = 10**6 - used()
        return os.statvfs_result((1, 1, disk_size, free, free, 0, 0, 0, 0, 0))

    monkeypatch.setattr(os, "statvfs", disk)
    for number in range(10_000):
        events.write(line(number))
    assert 100_000 < used() <= 250_000
    assert numbers(events.latest(1))[0] == 9999


def test_a_limit_on_file_size_neither_ends_the_history_nor_tears_a_line(events):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, usual[1]))
    try:
        for number in range(3000):
            events.write(line(number))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    kept = numbers(events.entries())
    assert (kept, events.damage) == (list(range(kept[0], 3000)), [])
