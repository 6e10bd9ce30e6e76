"""What the door's answers mean."""

import time
from email.utils import formatdate

import pytest

from gateway_client import Backoff, Message, Outcome
from rig.scripted_door import Reply

pytestmark = pytest.mark.anyio

MESSAGE = Message("order-17", b"{}")
TABLE = {
    Outcome.ACCEPTED: [200, 201, 202, 204, 299],
    Outcome.STOP: [401, 403],
    Outcome.REFUSED: [400, 402, 406, 409, 410, 415, 422, 451, 499],
    Outcome.UNAVAILABLE: [300, 304, 404, 405, 407, 408, 421, 425, 426, 429, 500, 501, 502, 503, 504, 599],
    Outcome.TOO_LARGE: [413],
}


async def answer_to(client, door, reply):
    door.answer(reply)
    return await client.post(MESSAGE)


async def test_each_status_has_its_outcome_after_one_request(door, connect):
    client = connect()
    expected = [(status, outcome) for outcome, statuses in TABLE.items() for status in statuses]

    answers = [await answer_to(client, door, status) for status, _ in expected]

    assert [(answer.status, answer.outcome) for answer in answers] == expected
    assert [answer.status for answer in answers if answer.ambiguous] == [500]
    assert len(door.posts) == len(expected)


async def test_statuses_can_be_moved_between_outcomes(door, connect):
    moved = {
        "accepted": [409],
        "stop": [402],
        "refused": [200],
        "unavailable": [403, 500],
        "too_large": [507],
    }
    client = connect(outcomes=moved)

    for outcome, statuses in {**moved, "refused": [200, 422]}.items():
        for status in statuses:
            answer = await answer_to(client, door, status)
            assert (answer.status, answer.outcome, answer.ambiguous) == (status, outcome, False)


async def test_retry_after_is_read_as_seconds_or_a_date_up_to_15_minutes(door, connect):
    client = connect()

    async def wait_for(header):
        return (await answer_to(client, door, Reply(429, headers={"Retry-After": header}))).retry_after

    assert await wait_for("7") == 7
    assert await wait_for("86400") == 900
    assert 500 < await wait_for(formatdate(time.time() + 600, usegmt=True)) <= 600
    for useless in ("0", "-5", "soon", "nan", "", formatdate(0, usegmt=True), "1 Jan 99999999999 00:00 GMT"):
        assert await wait_for(useless) is None


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
async def test_a_redirect_is_never_followed_and_its_target_is_named(door, start_door, connect, status):
    elsewhere = start_door()
    redirect = Reply(status, headers={"Location": f"{elsewhere.url}/login?session=abcdefgh"})

    answer = await answer_to(connect(), door, redirect)

    assert (answer.outcome, answer.status) == (Outcome.UNAVAILABLE, status)
    assert f"redirects to {elsewhere.url}/login," in answer.detail
    assert (len(door.requests), elsewhere.connections) == (1, 0)


async def test_a_reply_is_quoted_on_one_bounded_line(door, connect):
    answer = await answer_to(connect(), door, Reply(422, b"no id\n\x1b[2J\xff" + b"x" * 100_000))

    assert answer.detail.startswith("no id\\n\\x1b[2J\ufffdxxx")
    assert len(answer.detail) == 301


async def test_an_empty_reply_is_described_by_its_status(door, connect):
    assert str(await answer_to(connect(), door, 503)) == "503 Service Unavailable"


async def test_a_status_stands_whatever_bytes_the_replys_headers_hold(door, connect):
    client = connect()
    latin = {"Server": "Entr\xe9e", "Location": "/entr\xe9e", "Retry-After": "\xe9"}

    assert (await answer_to(client, door, Reply(202, headers=latin))).outcome is Outcome.ACCEPTED
    assert (await answer_to(client, door, Reply(302, headers=latin))).status == 302


async def test_a_reply_is_never_unpacked(door, connect):
    answer = await answer_to(connect(), door, Reply(422, b"not gzip", {"Content-Encoding": "gzip"}))

    assert str(answer) == "422 not gzip"


def test_backoff_doubles_with_jitter_up_to_its_maximum():
    backoff = Backoff(initial=1, maximum=30)

    for failures, longest in {1: 1, 2: 2, 5: 16, 6: 30, 1_000_000: 30}.items():
        delays = {backoff.delay(failures) for _ in range(50)}
        assert longest / 2 <= min(delays) < max(delays) <= longest
