"""Receives webhook calls: verifies each, and stores its hints before answering."""

import asyncio
import hashlib
import hmac
import time
from enum import Enum

from connectors.contract import STORAGE_ERRORS, Call, Context, SettingError, described, is_milestone
from connectors.pull._ledger import Cause
from connectors.pull._runs import Runs
from connectors.pull._settings import WebhookSettings
from connectors.pull._webhook import Delivery, Webhook

MOST_WAITING = 100_000
_BODY_DEADLINE = 10.0
_BURST_SECONDS = 10


class Verdict(Enum):
    ACCEPTED = 200, "accepted"
    DUPLICATE = 200, "seen before"
    IGNORED = 200, "nothing to fetch"
    MALFORMED = 400, "the body is not what this source sends"
    FORGED = 401, "the signature, token or path is wrong; check source.webhook.current_secret"
    STALE = 401, "its time is too far from now; check both clocks"
    SLOW = 408, "the body took too long"
    OVERSIZED = 413, "the body is over source.webhook.max_size"
    TOO_FAST = 429, "calls come faster than source.webhook.max_rate"
    UNAVAILABLE = 503, "it cannot be kept now"


class RefusalError(Exception):
    def __init__(self, verdict: Verdict, cause: str = "") -> None:
        super().__init__(cause)
        self.verdict = verdict


class Intake:
    def __init__(self, webhook: Webhook, settings: WebhookSettings, context: Context, runs: Runs) -> None:
        self._webhook = webhook
        self._settings = settings
        self._context = context
        self._runs = runs
        self._free_at = 0.0
        # Start each counter at zero, so that Prometheus sees its first increase.
        context.status.webhooks.update(dict.fromkeys((verdict.name.lower() for verdict in Verdict), 0))

    async def receive(self, call: Call) -> tuple[int, str]:
        answer, cause = None, ""
        try:
            delivery = Delivery(call.headers, await self._body(call))
            self._authenticate(delivery, call.below)
            self._spend()
            verdict, answer = self._take(delivery)
        except RefusalError as refusal:
            verdict, cause = refusal.verdict, str(refusal)
        except (*STORAGE_ERRORS, SettingError) as error:
            verdict, cause = Verdict.UNAVAILABLE, described(error)
        status, text = verdict.value
        counts, outcome = self._context.status.webhooks, verdict.name.lower()
        counts[outcome] += 1
        if status != 200 and is_milestone(counts[outcome]):
            self._context.log.warning(
                "webhook_refused", outcome=outcome, count=counts[outcome], detail=cause or text
            )
        return status, answer or text

    async def _body(self, call: Call) -> bytes:
        body, limit = bytearray(), self._settings.max_size
        if int(call.headers.get("content-length", 0)) > limit:
            raise RefusalError(Verdict.OVERSIZED)
        try:
            async with asyncio.timeout(_BODY_DEADLINE):
                async for chunk in call.body:
                    body += chunk
                    if len(body) > limit:
                        raise RefusalError(Verdict.OVERSIZED)
        except TimeoutError:
            raise RefusalError(Verdict.SLOW) from None
        return bytes(body)

    def _authenticate(self, delivery: Delivery, below: str) -> None:
        secrets = self._settings.secrets()
        if self._settings.proof == "path":
            genuine = any(hmac.compare_digest(below.encode(errors="replace"), s.encode()) for s in secrets)
        else:
            proof = self._webhook.proof_for(secrets[0])
            genuine = any(proof.holds(delivery, secret) for secret in secrets)
        if not genuine:
            raise RefusalError(Verdict.FORGED)

    def _spend(self) -> None:
        """Applies the rate limit. Only genuine calls count, or a stranger could crowd them out."""
        now = time.monotonic()
        if self._free_at - now >= _BURST_SECONDS:
            raise RefusalError(Verdict.TOO_FAST)
        self._free_at = max(self._free_at, now) + 1 / self._settings.max_rate

    def _take(self, delivery: Delivery) -> tuple[Verdict, str | None]:
        webhook, ledger = self._webhook, self._runs.ledger
        try:
            sent_at = webhook.sent_at(delivery)
            if sent_at is not None and not abs(time.time() - sent_at) <= webhook.window:
                raise RefusalError(Verdict.STALE)
            if answer := webhook.handshake(delivery):
                return Verdict.IGNORED, answer
            ids, key = list(webhook.hints(delivery)), webhook.dedup_key(delivery)
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError):
            raise RefusalError(Verdict.MALFORMED) from None
        if not ids:
            return Verdict.IGNORED, None
        # Deduplicate by body too, since a replay can change the headers. But not with a path secret, whose
        # sender may post the same body each time.
        marks = [ascii(key).encode()] * bool(key) + [delivery.body] * (self._settings.proof != "path")
        keys = [hashlib.sha256(mark).digest()[:16] for mark in marks]
        if ledger.has_call(keys):
            return Verdict.DUPLICATE, None
        if ledger.count_hints(Cause.NEWS) >= MOST_WAITING:
            raise RefusalError(Verdict.UNAVAILABLE, f"{MOST_WAITING} entities wait to be fetched already")
        ledger.take_call(keys, ids, time.time())
        self._runs.note_hints()
        return Verdict.ACCEPTED, None
