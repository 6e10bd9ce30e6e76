"""Doors that are down, silent, endless or abrupt cost a deadline and bounded memory."""

import asyncio

import pytest

from gateway_client import Message, Outcome, _transport
from rig.scripted_door import Early, Endless, Gate, HangUp, Reply, Silence

pytestmark = pytest.mark.anyio

MESSAGE = Message("order-17", b"{}")
LARGE = Message("scan-3", b"x" * 2 * 1024 * 1024)


@pytest.fixture
def short_reply_deadline(monkeypatch):
    monkeypatch.setattr(_transport, "REPLY_DEADLINE", 0.3)


async def test_a_door_that_is_down_is_unavailable_until_it_is_back(door, connect):
    client = connect()
    door.stop()
    down = await client.post(MESSAGE)
    door.start()

    assert (down.outcome, down.status) == (Outcome.UNAVAILABLE, None)
    assert "connection" in down.detail.lower()
    assert (await client.post(MESSAGE)).outcome is Outcome.ACCEPTED


@pytest.mark.usefixtures("short_reply_deadline")
@pytest.mark.parametrize(
    "fault", [Silence(), Endless(in_headers=True, drip=0.01)], ids=["silent", "dripping"]
)
async def test_a_door_that_gives_no_status_costs_the_deadline_and_the_connection(
    door, connect, eventually, fault
):
    door.answer(fault)

    answer = await connect(timeout=0.3).post(MESSAGE)

    assert (answer.outcome, answer.detail) == (Outcome.UNAVAILABLE, "no answer within 0.3 s")
    await eventually(lambda: not door.open_connections)


async def test_each_request_on_a_kept_connection_has_its_own_deadline(door, connect):
    client, clock = connect(timeout=1), asyncio.get_running_loop().time
    door.answer(Reply(200), Silence())
    await client.post(MESSAGE)
    await asyncio.sleep(0.5)

    began = clock()
    answer = await client.post(MESSAGE)

    assert answer.detail == "no answer within 1 s"
    assert clock() - began > 0.9


async def test_headers_without_end_are_cut_off_before_the_deadline(door, connect):
    door.answer(Endless(in_headers=True))

    answer = await connect().post(MESSAGE)

    assert (answer.outcome, answer.status) == (Outcome.UNAVAILABLE, None)
    assert "no answer within" not in answer.detail


@pytest.mark.usefixtures("short_reply_deadline")
@pytest.mark.parametrize("drip", [None, 0.01], ids=["flooding", "dripping"])
async def test_the_status_of_a_reply_without_end_stands_and_its_connection_is_dropped(
    door, connect, eventually, drip
):
    door.answer(Endless(202, drip), Endless(422, drip))
    client = connect()

    accepted, refused = await client.post(MESSAGE), await client.post(MESSAGE)

    assert (accepted.outcome, refused.outcome) == (Outcome.ACCEPTED, Outcome.REFUSED)
    assert len(refused.detail) <= 301
    await eventually(lambda: not door.open_connections)


async def test_a_deadline_that_coincides_with_a_drip_still_ends_the_reply(door, connect, monkeypatch):
    monkeypatch.setattr(_transport, "REPLY_DEADLINE", 0.01)
    door.answer(Endless(202, drip=0.002))
    client = connect(timeout="1h")

    async with asyncio.timeout(30):
        answers = [await client.post(MESSAGE) for _ in range(50)]

    assert {answer.status for answer in answers} == {202}


async def test_a_flood_is_cut_off_by_its_size_alone(door, connect, monkeypatch):
    monkeypatch.setattr(_transport, "REPLY_DEADLINE", 3600)
    door.answer(Endless(422))

    assert (await asyncio.wait_for(connect().post(MESSAGE), 10)).detail == "x" * 300 + "…"


async def test_the_status_of_a_reply_that_breaks_off_stands(door, connect):
    door.answer(Reply(202, b"half", {"Content-Length": "100"}, close=True))

    assert (await connect().post(MESSAGE)).outcome is Outcome.ACCEPTED
    assert len(door.posts) == 1


@pytest.mark.parametrize(
    ("status", "outcome"),
    [(400, "refused"), (401, "stop"), (403, "stop"), (413, "too_large"), (503, "unavailable")],
)
async def test_an_early_answer_to_a_large_upload_is_not_lost(door, connect, status, outcome):
    door.answer(Early(status))
    client = connect()

    answers = [await client.post(LARGE) for _ in range(10)]

    assert {(answer.status, answer.outcome) for answer in answers} == {(status, outcome)}


async def test_an_acceptance_before_the_body_was_read_does_not_count(door, connect):
    door.answer(Early(202))
    client, message = connect(), Message("scan-4", bytes(30 * 1024 * 1024))

    answers = [await client.post(message) for _ in range(5)]

    assert {answer.outcome for answer in answers} == {Outcome.UNAVAILABLE}


async def test_an_early_refusal_of_30_megabytes_is_a_refusal(door, connect):
    door.answer(Early(Reply(400, b"no such partner")))

    answer = await connect().post(Message("scan-4", bytes(30_000_000)))

    assert (answer.outcome, answer.status) == (Outcome.REFUSED, 400)


async def test_after_a_broken_upload_the_door_is_asked_with_the_headers_alone(door, connect):
    door.answer(Early(HangUp()), Early(413))

    answer = await connect().post(LARGE)

    upload, question = door.posts
    assert answer.outcome is Outcome.TOO_LARGE
    assert question.headers["expect"] == "100-continue"
    assert (question.size, question.correlation) == (upload.size, upload.correlation)


async def test_an_acceptance_of_the_headers_alone_does_not_count(door, connect):
    door.answer(Early(HangUp()), Early(202))

    assert (await connect().post(LARGE)).outcome is Outcome.UNAVAILABLE


@pytest.mark.usefixtures("short_reply_deadline")
async def test_a_door_that_asks_for_the_withheld_body_gets_no_message(door, connect, eventually):
    door.answer(Early(HangUp()), 202)

    answer = await connect().post(LARGE)

    await eventually(lambda: not door.open_connections)
    assert (answer.outcome, door.bodies) == (Outcome.UNAVAILABLE, [])


@pytest.mark.parametrize("message", [MESSAGE, LARGE], ids=["small", "large"])
async def test_a_kept_alive_connection_that_closes_under_a_request_is_retried_at_once(door, connect, message):
    door.answer(202, Early(HangUp()), 202)
    client = connect()
    await client.post(MESSAGE)

    answer = await client.post(message)

    assert answer.outcome is Outcome.ACCEPTED
    assert [post.body for post in door.posts] == [MESSAGE.body, b"", message.body]


async def test_connections_are_kept_alive_and_those_closed_while_idle_cost_no_failure(
    door, connect, eventually
):
    door.answer(gate := Gate())
    client = connect()
    first = asyncio.gather(*(client.post(MESSAGE) for _ in range(8)))
    await eventually(lambda: len(door.posts) == 8)
    gate.release()
    await first
    await client.post(MESSAGE)
    assert door.posts[-1].connection <= 8

    door.close_idle()
    answers = await asyncio.gather(*(client.post(MESSAGE) for _ in range(8)))

    assert {answer.outcome for answer in answers} == {Outcome.ACCEPTED}


async def test_a_door_that_always_hangs_up_gets_one_second_try_and_no_more(door, connect):
    door.answer(202, HangUp())
    client = connect()
    await client.post(MESSAGE)

    answers = [await client.post(MESSAGE) for _ in range(2)]

    assert {answer.outcome for answer in answers} == {Outcome.UNAVAILABLE}
    assert len(door.posts) == 1 + 2 + 1
