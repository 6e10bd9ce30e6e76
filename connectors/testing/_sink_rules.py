"""The rules that a sink must keep, as tests. Subclass it, name the type, and supply `receiver`."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, ClassVar, Protocol

import pytest

from connectors.contract import Answer, Message, Outcome, Sink, Verdict
from connectors.runtime.assembly import build_sink
from connectors.runtime.logs import make_log
from connectors.runtime.settings import Settings, settings_model
from gateway_client import new_correlation, wire_identity
from gateway_client.config import validate

DEADLINE = 60.0


class Receiver(Protocol):
    """The service behind the sink: the real one, or a fake."""

    def settings(self) -> dict[str, Any]:
        """The keys of `[sinks.NAME]`, apart from `type`."""

    def received(self) -> Sequence[tuple[str, bytes]]:
        """The identity and body of each message stored durably, in order. Duplicates may be left out."""

    def fail(self) -> None:
        """Starts an outage: nothing can be stored until `mend`."""

    def mend(self) -> None: ...


class SinkConformance:
    sink_type: ClassVar[str]

    @pytest.fixture
    def settings(self, receiver: Receiver, tmp_path: Path) -> Settings:
        sink = {"type": self.sink_type, "in_flight": 8, **receiver.settings()}
        source = {"type": "file", "path": "inbox"}
        values = {"name": "trial", "state_dir": "state", "source": source, "sinks": {"tried": sink}}
        for folder in ("inbox", "state/scratch"):
            (tmp_path / folder).mkdir(parents=True)
        return validate(settings_model("file", values), values, tmp_path / "trial.toml", env_prefix="TRIAL_")

    def test_a_check_passes_and_delivers_nothing(self, settings: Settings, receiver: Receiver) -> None:
        async def check(sink: Sink) -> None:
            assert sink.describe(Message("order", b""), new_correlation())
            verdicts = {stage.verdict for stage in await sink.check_connection()}
            assert verdicts - {Verdict.SKIPPED} == {Verdict.PASSED}

        _run(settings, check, is_opened=False)
        assert not receiver.received()

    def test_bytes_and_identities_arrive_unchanged(self, settings: Settings, receiver: Receiver) -> None:
        bodies = [b"", bytes(range(256)), b"\xef\xbb\xbfa\r\nb\n", b"x" * 1024 * 1024]
        messages = [Message(f"in/order-{at}:1:2#a.csv#1", body) for at, body in enumerate(bodies)]

        async def deliver(sink: Sink) -> None:
            for message in messages:
                assert (await _deliver(sink, message)).outcome is Outcome.ACCEPTED

        _run(settings, deliver)
        assert [*receiver.received()] == [(message.identity, message.body) for message in messages]

    def test_odd_text_stays_text(self, settings: Settings, receiver: Receiver) -> None:
        odd = "../ä '\"\r\n; {name} %41"

        async def deliver(sink: Sink) -> None:
            assert (await _deliver(sink, Message(odd, b"odd", "text/plain", odd))).outcome is Outcome.ACCEPTED

        _run(settings, deliver)
        assert [*receiver.received()] in ([(odd, b"odd")], [(wire_identity(odd), b"odd")])

    def test_it_accepts_only_what_is_stored(self, settings: Settings, receiver: Receiver) -> None:
        async def deliver(sink: Sink) -> None:
            async def one(number: int) -> None:
                answer = await _deliver(sink, Message(f"order-{number}", b"%d" % number))
                assert answer.outcome is Outcome.ACCEPTED
                assert (f"order-{number}", b"%d" % number) in receiver.received()

            await asyncio.gather(*map(one, range(min(sink.window, 8))))

        _run(settings, deliver)

    def test_an_outage_blames_no_message_and_ends_by_itself(
        self, settings: Settings, receiver: Receiver
    ) -> None:
        async def deliver(sink: Sink) -> None:
            receiver.fail()
            answer = await _deliver(sink, Message("order", b"1"))
            assert answer.outcome is Outcome.UNAVAILABLE
            assert answer.status or answer.detail, "an operator must learn why"
            receiver.mend()
            assert (await _deliver(sink, Message("order", b"1"))).outcome is Outcome.ACCEPTED

        _run(settings, deliver)
        assert ("order", b"1") in receiver.received()

    def test_a_repeat_after_a_restart_is_accepted(self, settings: Settings, receiver: Receiver) -> None:
        async def first(sink: Sink) -> None:
            assert (await _deliver(sink, Message("order", b"1"))).outcome is Outcome.ACCEPTED

        async def second(sink: Sink) -> None:
            assert not await sink.is_new()
            await sink.open()
            await first(sink)

        _run(settings, first)
        _run(settings, second, is_opened=False)
        assert set(receiver.received()) == {("order", b"1")}

    def test_it_goes_on_after_a_delivery_is_cancelled(self, settings: Settings, receiver: Receiver) -> None:
        async def deliver(sink: Sink) -> None:
            cancelled = asyncio.create_task(sink.deliver(Message("parked", b"0"), new_correlation()))
            asyncio.get_running_loop().call_soon(cancelled.cancel)
            await asyncio.wait([cancelled])
            assert (await _deliver(sink, Message("order", b"1"))).outcome is Outcome.ACCEPTED

        _run(settings, deliver)
        assert ("order", b"1") in receiver.received()

    def test_a_replay_needs_no_open(self, settings: Settings, receiver: Receiver) -> None:
        async def deliver(sink: Sink) -> None:
            assert (await _deliver(sink, Message("order", b"1"))).outcome is Outcome.ACCEPTED

        _run(settings, deliver, is_opened=False)
        assert [*receiver.received()] == [("order", b"1")]


async def _deliver(sink: Sink, message: Message) -> Answer:
    """Delivers and flushes, as the pump does when nothing more is coming."""
    attempt = asyncio.create_task(sink.deliver(message, new_correlation()))
    asyncio.get_running_loop().call_soon(sink.flush)
    return await attempt


def _run(settings: Settings, steps: Callable[[Sink], Awaitable[None]], *, is_opened: bool = True) -> None:
    async def run() -> None:
        async with asyncio.timeout(DEADLINE), AsyncExitStack() as parts:
            sink = build_sink(settings.all_sinks[0], make_log(settings.name, silent=True), parts)
            if is_opened:
                await sink.open()
            await steps(sink)

    asyncio.run(run())
