import json
import os
from datetime import UTC, datetime, timedelta, timezone

import pytest


def event(name, zone=UTC, **fields):
    return {"event": name, "time": datetime.now(zone).isoformat(), "connector": "orders", **fields}


def test_a_trace_follows_time_however_late_the_batch_comes(door, flow):
    correlation = os.urandom(16).hex()
    picked_up = event("picked_up", timezone(timedelta(hours=9)), correlation=correlation)
    door.post("absent", x_correlation_id=correlation)
    door.post(flow(), x_correlation_id=correlation)
    door.post_events(picked_up, event("delivered", correlation=correlation, status=202), event("stopped"))

    assert [(e["origin"], e["event"], e.get("status")) for e in door.read("trace", correlation.upper())] == [
        ("connector", "picked_up", None),
        ("door", "rejected", 404),
        ("door", "accepted", 202),
        ("connector", "delivered", 202),
    ]


def test_further_keys_are_kept_and_no_caller_can_speak_as_the_door(door, flow):
    sent = event("accepted", flow=flow(), origin="door", credential="other", extra=["\ud800", {"n": 1}])
    assert door.post_events(sent).json() == {"stored": 1}
    stored = door.read("journal", "--flow", sent["flow"])
    assert stored == [sent | {"origin": "connector", "credential": "main"}]


def test_configured_keys_are_masked_at_any_depth(door, flow):
    name = flow()
    door.post_events(event("started", flow=name, logins=[{"Password": "hunter2", "user": "u"}]))
    assert door.read("journal", "--flow", name)[0]["logins"] == [{"Password": "***", "user": "u"}]


def test_a_correlation_or_flow_of_the_wrong_kind_does_not_fail_the_batch(door):
    assert door.post_events(event("odd", correlation="\ud800", flow={"a": 1})).status_code == 202


@pytest.mark.parametrize(
    "line",
    [
        "{",
        "[]",
        '{"event": "x"}',
        '{"event": "x", "time": "noon"}',
        '{"event": "x", "time": "2026-01-01", "n": NaN}',
        '{"event": "x", "time": "2026-01-01", "deep": ' + "[" * 100 + "]" * 100 + "}",
        "[" * 100_000,
    ],
    ids=lambda line: line[:48],
)
def test_a_bad_line_is_named_and_its_batch_is_not_stored(door, flow, line):
    name = flow()
    answer = door.client.post("/journal", content=f"{json.dumps(event('started', flow=name))}\r\n{line}")
    assert answer.status_code == 400
    assert "Line 2" in answer.json()["error"]
    assert door.read("journal", "--flow", name) == []


def test_a_batch_may_have_one_mebibyte(door):
    statuses = [door.client.post("/journal", content=b" " * (2**20 + over)).status_code for over in (0, 1)]
    assert statuses == [202, 413]


@pytest.mark.slow
def test_events_expire_and_messages_stay(own_door, until):
    own_door.start().post(own_door.flow("orders"))
    own_door.kill()
    assert len(own_door.read("journal")) == 1

    own_door.start(DOORSTEP_LOCAL_DOOR_JOURNAL__RETENTION="100ms").post("orders")

    until(lambda: own_door.read("journal") == [])
    assert len(own_door.read("messages")) == 2
