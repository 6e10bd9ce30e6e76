from datetime import UTC, datetime

from connectors.runtime import history


def add(events, number):
    events.observe(None, "info", {"event": "delivered", "time": datetime.now(UTC), "correlation": number})
    events.flush()


def test_the_history_keeps_the_latest_events_within_its_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "FILE_LIMIT", 1000)
    events = history.History(tmp_path)
    for number in range(500):
        add(events, number)
    kept = [entry["correlation"] for entry in events.entries()]
    assert len(kept) >= 10
    assert kept == list(range(500 - len(kept), 500))
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 2200


def test_a_line_torn_by_a_crash_spoils_no_other(tmp_path):
    events = history.History(tmp_path)
    add(events, 1)
    with (tmp_path / "history.jsonl").open("ab") as file:
        file.write(b'\n{"event": "deliv')
    add(events, 2)
    assert [entry["correlation"] for entry in events.entries()] == [1, 2]
