import json
from concurrent.futures import ThreadPoolExecutor

import pytest

RULES = """
validate:
  - expression: id
    message: An order needs an id.
  - expression: total > `0`
    message: The total must be above zero.
"""


def outcomes(answers):
    return [answer.json()["outcome"] for answer in answers]


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("application/json", b"{"),
        ("application/json", b""),
        ("Application/JSON; charset=utf-8", b'"\xff"'),
        ("application/ld+json", b"[NaN]"),
        ("application/json", b"9" * 5000),
        ("application/json", b"[" * 100_000 + b"]" * 100_000),
        ("text/xml", b"<a><b></a>"),
        ("text/xml", b'<?xml version="1.0" encoding="unheard-of"?><a/>'),
        ("application/xml", b'<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>'),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_a_body_that_does_not_parse_gets_400(door, flow, content_type, body):
    name = flow()
    assert door.post(name, body, content_type=content_type).status_code == 400
    assert door.read("messages", "--flow", name) == []


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("application/json", b'\xef\xbb\xbf{"id": 1}\r\n'),
        ("application/json", '{"id": 1}'.encode("utf-16")),
        ("application/json", b'{"id": "\\ud800"}'),
        ("application/json", b'{"id": 1e999}'),
        ("application/json", b'{"id": ' + b"[" * 900 + b"]" * 900 + b"}"),
        ("application/xml", b"<a>" * 50_000 + b"</a>" * 50_000),
        ("application/xml", '<?xml version="1.0" encoding="ISO-8859-1"?><a>é</a>'.encode("latin-1")),
        ("text/plain", b"{"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_an_odd_but_sound_body_is_accepted(door, flow, content_type, body):
    assert outcomes([door.post(flow("dedup_key: id"), body, content_type=content_type)]) == ["accepted"]


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ({}, "An order needs an id."),
        ({"id": 0, "total": 0}, "The total must be above zero."),
        ({"id": 1, "total": "ten"}, "The total must be above zero."),
    ],
)
def test_the_first_false_rule_gets_422_with_its_message(door, flow, order, message):
    answer = door.post_json(flow(RULES), order)
    assert (answer.status_code, answer.json()) == (422, {"error": message})


def test_rules_read_json_whatever_its_content_type(door, flow):
    assert door.post(flow(RULES), b'{"id": 1, "total": 2}').status_code == 202


def test_a_filtered_message_is_accepted_and_dropped_with_an_event(door, flow):
    name = flow("filter: kind != 'test'")
    answers = [door.post_json(name, {"kind": kind}) for kind in ("test", "real")]
    assert [answer.status_code for answer in answers] == [202, 202]
    assert [event["event"] for event in door.read("journal", "--flow", name)] == ["filtered", "accepted"]
    assert [message["id"] for message in door.read("messages", "--flow", name)] == [answers[1].json()["id"]]


@pytest.mark.parametrize("body", [b"not json", b'{"items": 7}'])
def test_a_message_that_the_filter_cannot_judge_is_not_dropped(door, flow, body):
    assert door.post(flow("filter: length(items) > `0`"), body).status_code == 422


def test_a_repeat_is_stored_once_and_answered_from_the_record(door, flow):
    name = flow("dedup_key: identity")
    first, again = (door.post(name, idempotency_key="one").json() for _ in range(2))
    assert again == first | {"outcome": "duplicate"}
    assert len(door.read("messages", "--flow", name)) == 1
    assert door.read("journal", "--flow", name)[1]["duplicate_of"] == first["correlation"]
    assert outcomes([door.post(flow("dedup_key: identity"), idempotency_key="one")]) == ["accepted"]


def test_on_duplicate_stop_drops_a_repeat_without_the_record(door, flow):
    name = flow("dedup_key: id\non_duplicate: stop")
    _, again = (door.post_json(name, {"id": 0, "try": attempt}) for attempt in range(2))
    assert (again.status_code, again.json()) == (202, {"outcome": "duplicate"})


def test_concurrent_repeats_are_stored_once(door, flow):
    name = flow("dedup_key: identity")
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda n: door.post(name, idempotency_key=str(n // 16)), range(64)))
    assert sorted(outcomes(answers)) == ["accepted"] * 4 + ["duplicate"] * 60


@pytest.mark.parametrize(
    ("key", "bodies"),
    [
        ("identity", [{}, {}]),
        ("id", [{"a": 1}, {"a": 2}]),
        ("id", [{"id": "", "a": 1}, {"id": "", "a": 2}]),
        ("[shop, id]", [{"shop": 1, "a": 1}, {"shop": 1, "a": 2}]),
        ("id", [{"id": 10**30}, {"id": 10**30 + 1}]),
        ("id", [{"id": 1}, {"id": "1"}]),
    ],
)
def test_a_missing_or_merely_similar_key_does_not_collapse_messages(door, flow, key, bodies):
    name = flow(f"dedup_key: {json.dumps(key)}")
    assert outcomes(door.post_json(name, body) for body in bodies) == ["accepted", "accepted"]


@pytest.mark.parametrize(
    ("frontmatter", "cause"),
    [
        ("name: [", "not valid YAML"),
        ("max_body_size: large", "not a size"),
        ("filter: a ==", "not valid JMESPath"),
        ("filter: nonesuch(a)", "nonesuch"),
        ("dedup_key: [a, b]", "in quotes"),
        ("validate: id", "not a list of rules"),
        ("on_duplicate: skip", '"replay" or "stop"'),
    ],
)
def test_a_broken_flow_gets_503_with_the_cause_until_it_is_mended(door, flow, frontmatter, cause):
    name = flow(frontmatter)
    answer = door.post_json(name, {})
    assert answer.status_code == 503
    assert cause in answer.json()["error"]
    assert door.post_json(door.flow(name), {}).status_code == 202
