"""The door's requests: a message, a probe and a journal batch."""

import asyncio
import json
import re
import secrets
import sqlite3
from contextlib import suppress
from functools import lru_cache
from typing import Any, NoReturn

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from structlog.typing import FilteringBoundLogger

from gateway_client.flow import MEMORY_GUARD
from gateway_client.local_door import _store as store
from gateway_client.local_door._bodies import Verdict, judge
from gateway_client.local_door._callers import Caller, Rate, UndecidedError, identify
from gateway_client.local_door._events import CORRELATION, MASK, Events
from gateway_client.local_door._flows import Flow, Flows
from gateway_client.local_door._rejection import RejectionError
from gateway_client.local_door._settings import LocalDoorSettings
from gateway_client.local_door._store import Envelope
from gateway_client.local_door._uploads import Uploads, announced_size, require_size
from gateway_client.local_door._writer import Writer

_BATCH_CEILING = 1024 * 1024
_SMALL_BODY = 64 * 1024
_SECRET_HEADER = re.compile(r"auth|cookie|token|secret|password|api.?key")


class Door:
    def __init__(self, settings: LocalDoorSettings, writer: Writer, log: FilteringBoundLogger) -> None:
        self._callers = [Caller(credential) for credential in settings.credentials]
        self._flows = Flows(settings.flows_dir)
        self._events = Events(settings.journal.mask)
        self._uploads = Uploads(settings.request_timeout)
        self._retention = settings.journal.retention
        self._writer = writer
        self._log = log
        self._log_rate = Rate(1)

    def app(self) -> Starlette:
        app = Starlette(
            routes=[
                Route("/queues/{flow:path}", self._message, methods=["POST"]),
                Route("/queues/{flow:path}", self._probe, methods=["HEAD"]),
                Route("/journal", self._batch, methods=["POST"]),
            ],
            exception_handlers={RejectionError: self._rejected},
        )
        app.router.redirect_slashes = False
        return app

    async def expire_events(self) -> NoReturn:
        while True:
            with suppress(RejectionError):  # A store that cannot be written is reported to the next caller.
                while await self._writer.commit(lambda db: store.expire_events(db, self._retention)):
                    pass
            await asyncio.sleep(min(self._retention, 60))

    async def _probe(self, request: Request) -> Response:
        self._flow_for(self._caller(request), request.path_params["flow"])
        return Response()

    async def _batch(self, request: Request) -> Response:
        caller = self._caller(request)
        size = require_size(announced_size(request), _BATCH_CEILING, "Send smaller batches.")
        async with self._uploads.body(request, size) as batch:
            events = self._events.from_batch(batch, caller.name)
            await self._writer.commit(lambda db: store.add_events(db, events))
        return _answer(202, {"stored": len(events)})

    async def _message(self, request: Request) -> Response:
        caller = self._caller(request)
        headers = {name: MASK if _is_secret(name) else value for name, value in request.headers.items()}
        envelope = _envelope(request, headers, caller)
        try:
            answer = await self._admit(request, caller, envelope, headers)
        except RejectionError as rejection:
            fields = {"status": rejection.status, "reason": rejection.reason}
            with suppress(RejectionError):  # Reject the message even if the event cannot be stored.
                await self._writer.commit(lambda db: self._note(db, "rejected", envelope, **fields))
            raise
        return _answer(202, answer, {"X-Correlation-Id": envelope.correlation})

    async def _admit(
        self, request: Request, caller: Caller, envelope: Envelope, headers: dict[str, str]
    ) -> dict[str, Any]:
        flow = self._flow_for(caller, envelope.flow)
        remedy = "Raise the flow's max_body_size." if flow.ceiling < MEMORY_GUARD else "Send less."
        size = require_size(envelope.size, flow.ceiling, remedy)
        caller.spend_rate()
        small = size <= _SMALL_BODY
        async with self._uploads.body(request, size) as body:
            case = (flow, body, headers.get("content-type", ""), envelope.identity)
            verdict = judge(*case) if small else await asyncio.to_thread(judge, *case)
            return await self._writer.commit(
                lambda db: self._keep(db, flow, verdict, envelope, headers, body), small=small
            )

    def _keep(
        self,
        db: sqlite3.Connection,
        flow: Flow,
        verdict: Verdict,
        envelope: Envelope,
        headers: dict[str, str],
        body: bytearray,
    ) -> dict[str, Any]:
        if not verdict.wanted:
            self._note(db, "filtered", envelope, status=202)
            return {"outcome": "filtered"}
        if verdict.dedup_key and (first := store.find_duplicate(db, flow.name, verdict.dedup_key)):
            self._note(db, "duplicate", envelope, status=202, id=first.id, duplicate_of=first.correlation)
            return {"outcome": "duplicate", **(first._asdict() if flow.replays_duplicates else {})}
        receipt = store.add_message(db, envelope, headers, verdict.dedup_key, body)
        self._note(db, "accepted", envelope, status=202, id=receipt.id)
        return {"outcome": "accepted", **receipt._asdict()}

    def _note(self, db: sqlite3.Connection, event: str, envelope: Envelope, **fields: Any) -> None:
        store.add_events(db, [self._events.own(event, **envelope._asdict(), **fields)])

    def _caller(self, request: Request) -> Caller:
        return identify(self._callers, request.headers.get("authorization", ""))

    def _flow_for(self, caller: Caller, name: str) -> Flow:
        caller.require_flow(name)
        return self._flows.get(name)

    async def _rejected(self, request: Request, rejection: Exception) -> Response:
        assert isinstance(rejection, RejectionError)
        # Log these two: the journal has no event for an unknown caller, and a 503 may mean it is failing.
        if rejection.status in (401, 503) and not self._log_rate.spend():
            reason = rejection.trouble if isinstance(rejection, UndecidedError) else rejection.reason
            self._log.warning("rejected", status=rejection.status, reason=reason)
        # A client that sent Expect now sends no body, so its next request would be read as that body.
        close = {"Connection": "close"} if "expect" in request.headers else {}
        return _answer(rejection.status, {"error": rejection.reason}, rejection.headers | close)


@lru_cache(maxsize=64)
def _is_secret(header: str) -> bool:
    return bool(_SECRET_HEADER.search(header))


def _envelope(request: Request, headers: dict[str, str], caller: Caller) -> Envelope:
    correlation = headers.get("x-correlation-id", "")
    return Envelope(
        flow=request.path_params["flow"],
        identity=headers.get("idempotency-key") or None,
        correlation=correlation.lower() if CORRELATION.fullmatch(correlation) else secrets.token_hex(16),
        connector=headers.get("x-connector"),
        credential=caller.name,
        size=announced_size(request),
    )


def _answer(status: int, content: dict[str, Any], headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")
