"""The pump's rules, one by one."""

import pytest

from connectors.contract import CredentialError, Oversize, PermanentError, SinkState
from connectors.runtime import custody
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.store import Kind
from tests.runtime.pump_bench import (
    ACCEPTED,
    AMBIGUOUS,
    REFUSED,
    STOP,
    TOO_LARGE,
    UNAVAILABLE,
    Bench,
    Item,
    ManualSink,
    Source,
    run_to_rest,
)

pytestmark = pytest.mark.anyio


@pytest.fixture
def settled():
    return []


@pytest.fixture
def items(settled):
    return lambda names, **options: [Item(name, settled.append, **options) for name in names]


async def test_an_item_is_settled_only_after_it_is_accepted(tmp_path, items, settled):
    bench = await Bench(tmp_path, ManualSink(1)).start(*items("ab"))
    for answer in (UNAVAILABLE, REFUSED, AMBIGUOUS, TOO_LARGE):
        await bench.sink.answer("a", answer)
        assert (settled, bench.sink.waiting) == ([], [])
        await bench.retry()
    await bench.sink.answer("a", ACCEPTED)
    assert (settled, bench.sink.waiting) == (["a"], ["b"])
    assert len({attempt.correlation for attempt in bench.sink.attempts}) == 2


async def test_a_refused_item_holds_only_its_own_lane(tmp_path, items, settled):
    bench = await Bench(tmp_path, ManualSink(2)).start(*items("abcd"))
    await bench.sink.answer("a", REFUSED)
    for name in "bcd":
        assert bench.sink.waiting == [name]
        await bench.sink.answer(name, ACCEPTED)
    assert settled == list("bcd")
    assert bench.pump.state is SinkState.REFUSING


async def test_in_an_outage_lanes_take_turns_at_one_request(tmp_path, items):
    bench = await Bench(tmp_path, ManualSink(3)).start(*items("abc"))
    for name in "abc":
        await bench.sink.answer(name, UNAVAILABLE)
    for name in "abca":
        await bench.retry()
        assert bench.sink.waiting == [name]
        await bench.sink.answer(name, UNAVAILABLE)
    await bench.retry()
    await bench.sink.answer("b", ACCEPTED)
    assert sorted(bench.sink.waiting) == ["a", "c"]


async def test_a_500_is_a_refusal_only_once_a_later_request_was_accepted(tmp_path, items):
    bench = await Bench(tmp_path, ManualSink(2), park_after=1).start(*items("abc"))
    await bench.sink.answer("a", AMBIGUOUS)
    await bench.sink.answer("b", ACCEPTED)  # It was sent before the 500, so it proves nothing.
    await bench.retry()
    await bench.sink.answer("a", AMBIGUOUS)
    assert not bench.logged("refused")
    await bench.retry()
    await bench.sink.answer("c", ACCEPTED)
    await bench.sink.answer("a", AMBIGUOUS)
    assert [entry["status"] for entry in bench.logged("parked")] == [500]


async def test_a_long_retry_is_logged_at_a_falling_rate(tmp_path, items):
    bench = await Bench(tmp_path, ManualSink(1)).start(*items("a"))
    for _ in range(40):
        await bench.sink.answer("a", REFUSED)
        await bench.retry()
    assert [entry["attempt"] for entry in bench.logged("refused")] == [1, 2, 4, 8, 16, 32]


async def test_a_refused_credential_stops_after_settling_what_other_lanes_got_accepted(
    tmp_path, items, settled
):
    bench = await Bench(tmp_path, ManualSink(2)).start(*items("abc"))
    await bench.sink.answer("a", STOP)
    await bench.sink.answer("b", ACCEPTED)
    with pytest.raises(CredentialError, match="wrong token"):
        await bench.task
    assert (settled, len(bench.sink.attempts)) == (["b"], 2)


async def test_withdrawal_ends_a_backoff_at_once_and_settles_nothing(tmp_path, items, settled):
    first, second, third = items("abc")
    bench = await Bench(tmp_path, ManualSink(1)).start(first, second, third)
    await bench.sink.answer("a", REFUSED)
    first.withdraw("removed")
    await run_to_rest()
    second.withdraw("removed while in flight")
    await bench.sink.answer("b", ACCEPTED)
    assert (settled, bench.sink.waiting) == ([], ["c"])


async def test_a_failed_settling_is_retried_without_a_second_delivery(tmp_path):
    errors = [OSError("busy"), OSError("busy")]

    def settle(_):
        if errors:
            raise errors.pop()

    bench = await Bench(tmp_path, ManualSink(1)).start(Item("a", settle))
    await bench.sink.answer("a", ACCEPTED)
    await bench.retry()
    assert not bench.task.done()
    await bench.retry()
    assert await bench.task
    assert len(bench.sink.attempts) == 1


async def test_items_with_one_key_go_in_turn_beside_other_keys(tmp_path, items):
    bench = await Bench(tmp_path, ManualSink(4)).start(
        *items(["a1", "a2"], key="a"), *items(["b1", "b2"], key="b")
    )
    await bench.sink.answer("a1", REFUSED)
    await bench.sink.answer("b1", ACCEPTED)
    assert bench.sink.waiting == ["b2"]
    await bench.retry()
    await bench.sink.answer("a1", ACCEPTED)
    assert bench.sink.waiting == ["b2", "a2"]


async def test_no_more_is_taken_once_the_bytes_in_flight_reach_their_bound(tmp_path, items, monkeypatch):
    monkeypatch.setattr(custody, "BYTES_IN_FLIGHT", 250)
    bench = await Bench(tmp_path, ManualSink(32)).start(*items("abcde", body=bytes(100)))
    assert bench.sink.waiting == list("abc")
    await bench.sink.answer("b", ACCEPTED)
    assert bench.sink.waiting == list("acd")


async def test_a_message_is_on_disk_before_parking_settles_it(tmp_path):
    seen = []

    def settle(_):
        seen.extend(bench.store.read(record) for record in bench.store.of_kind(Kind.PARKED))

    bench = await Bench(tmp_path, ManualSink(1), park_after=2).start(Item("a", settle, body=b"\0\xff"))
    for answer in (REFUSED, UNAVAILABLE, UNAVAILABLE, REFUSED):
        assert not seen
        await bench.retry()
        await bench.sink.answer("a", answer)
    assert seen == [b"\0\xff"]


async def test_nothing_is_settled_while_the_store_cannot_park_it(tmp_path, items, settled, monkeypatch):
    def full(*_):
        raise ExitError(ExitCode.TRY_LATER, "the disk is full")

    bench = await Bench(tmp_path, ManualSink(1), park_after=1).start(*items("a"))
    with monkeypatch.context() as disk:
        disk.setattr(bench.store, "save", full)
        await bench.sink.answer("a", REFUSED)
        assert not settled
        assert bench.logged("state_unwritable")[0]["detail"] == "the disk is full"
    await bench.retry()
    await bench.sink.answer("a", REFUSED)
    assert settled == ["a"]
    assert [bench.store.read(record) for record in bench.store.of_kind(Kind.PARKED)] == [b"a"]


@pytest.mark.parametrize(
    ("policy", "parked", "next_goes"),
    [(Oversize.HOLD, 0, False), (Oversize.HOLD_OR_PARK, 1, True), (Oversize.PASS_OVER, 0, True)],
)
async def test_the_source_decides_what_becomes_of_an_item_that_is_too_large(
    tmp_path, items, settled, policy, parked, next_goes
):
    large, small = items("ab")
    large.too_large = lambda: policy
    bench = await Bench(tmp_path, ManualSink(1), park_after=5).start(large, small)
    await bench.sink.answer("a", TOO_LARGE)
    assert (bench.store.count(Kind.PARKED), len(settled)) == (parked, parked)
    assert bench.sink.waiting == (["b"] if next_goes else [])


class Failing(Source):
    errors = ()

    def normalize(self, raw):
        if raw.identity == "a" and self.errors:
            raise self.errors.pop()
        return super().normalize(raw)


async def start_failing(folder, items, *errors):
    bench = Bench(folder, ManualSink(1), Failing)
    bench.source.errors = list(errors)
    return await bench.start(*items("ab"))


async def test_an_item_that_fails_for_now_holds_its_place_and_is_tried_again(tmp_path, items):
    bench = await start_failing(tmp_path, items, KeyError("x"), KeyError("x"))
    await bench.retry()
    assert bench.sink.waiting == []
    assert bench.logged("failed")[0]["detail"] == "KeyError: 'x'"
    await bench.retry()
    assert bench.sink.waiting == ["a"]


async def test_an_item_that_fails_for_good_is_parked(tmp_path, items, settled):
    bench = await start_failing(tmp_path, items, PermanentError("gone"))
    assert [(record.identity, record.reason) for record in bench.store.of_kind(Kind.PARKED)] == [
        ("a", "gone")
    ]
    assert (settled, bench.sink.waiting) == (["a"], ["b"])


async def test_an_item_that_meets_a_refused_credential_stops_the_pump(tmp_path, items, settled):
    bench = await start_failing(tmp_path, items, CredentialError("expired"))
    with pytest.raises(CredentialError, match="expired"):
        await bench.task
    assert not settled


async def test_a_stream_that_breaks_is_started_again(tmp_path, items, settled):
    class Breaking(Source):
        async def fetch(self, since):
            for item in self.events[len(settled) :]:
                yield item
                if item.identity == "a":
                    raise ConnectionError("reset")

    bench = await Bench(tmp_path, ManualSink(2), Breaking).start(*items("ab"))
    assert bench.source.context.status.trouble == "reset"
    bench.source.context.end_rests()
    await run_to_rest()
    assert bench.sink.waiting == ["a"]
    await bench.sink.answer("a", ACCEPTED)
    await bench.sink.answer("b", ACCEPTED)
    assert await bench.task
    assert settled == ["a", "b"]
