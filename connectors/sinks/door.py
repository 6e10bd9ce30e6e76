"""The queue door as a sink."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from connectors.contract import Answer, CredentialError, Item, Log, Message, Outcome, Sink, Stage, Verdict
from gateway_client import Ceiling, Door

PROBE_DEADLINE = 2.0
"""A door that is slow to answer the probe must not delay the start."""


class DoorSink(Sink):
    def __init__(self, door: Door, window: int, log: Log) -> None:
        self.window = window
        self._door = door
        self._settings = door.settings
        self._probes = door.settings.probe and not door.settings.endpoint
        self._ceiling = Ceiling(
            door.settings.flow_file,
            door.settings.ceiling_key,
            lambda detail: log.warning("flow_file_unreadable", detail=detail),
        )

    @property
    def ceiling(self) -> int:
        return self._ceiling.bytes

    async def open(self) -> None:
        if not self._probes:
            return
        with suppress(TimeoutError):
            answer = await asyncio.wait_for(self._door.probe(), PROBE_DEADLINE)
            if _denied(answer):
                raise CredentialError(self._door.explain_stop(answer))

    async def deliver(self, item: Item, correlation: str) -> Answer:
        assert isinstance(item, Message)
        answer = await self._door.post(item, correlation)
        if answer.outcome is Outcome.STOP:
            return replace(answer, detail=self._door.explain_stop(answer))
        return answer

    async def check_connection(self) -> list[Stage]:
        stages = await self._probe_stages() if self._probes else [self._no_probe()]
        flow_file = self._settings.flow_file
        if flow_file and not flow_file.exists():
            detail = f"{flow_file} does not exist, so the door's 413 decides"
            return [
                *stages,
                Stage("ceiling", Verdict.WARNING, detail, "Create it, or correct door.flow_file."),
            ]
        return [*stages, Stage("ceiling", Verdict.PASSED, f"{self.ceiling:,} bytes")]

    def _no_probe(self) -> Stage:
        why = "door.endpoint gets no probe" if self._settings.endpoint else "door.probe is off"
        return Stage("reachable", Verdict.SKIPPED, why)

    async def _probe_stages(self) -> list[Stage]:
        answer = await self._door.probe()
        address = self._door.address
        reached = Stage("reachable", Verdict.PASSED, address)
        no_flow = Stage("flow", Verdict.SKIPPED)
        if _denied(answer):
            return [reached, Stage("credential", Verdict.DENIED, self._door.explain_stop(answer)), no_flow]
        if answer.outcome is Outcome.UNAVAILABLE and answer.status not in (404, 405, 429, 501):
            failed = Stage(
                "reachable", Verdict.FAILED, f"{address}: {answer}", "Start the door, or correct door.url."
            )
            return [failed, Stage("credential", Verdict.SKIPPED), no_flow]
        admitted = Stage("credential", Verdict.PASSED, "not refused")
        if answer.status == 404:
            remedy = "Create the flow, or correct door.flow. A daemon would wait for it."
            return [reached, admitted, Stage("flow", Verdict.FAILED, f"{address} answered 404", remedy)]
        if answer.outcome is Outcome.ACCEPTED:
            return [reached, admitted, Stage("flow", Verdict.PASSED, self._settings.flow or "")]
        return [reached, admitted, Stage("flow", Verdict.SKIPPED, f"the probe got {answer}")]


def _denied(answer: Answer) -> bool:
    """A status that the settings moved to "stop" is about posts; a probe may get it for being a HEAD."""
    return answer.outcome is Outcome.STOP and answer.status in (None, 401, 403)
