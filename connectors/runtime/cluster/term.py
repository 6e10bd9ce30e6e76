"""A term: the time for which a replica's claims stay the same. Each term assembles the connector anew."""

import asyncio
import json
import time
from contextlib import suppress

from connectors.contract import Sharing
from connectors.runtime import control
from connectors.runtime.actions import Actions
from connectors.runtime.assembly import Assembly
from connectors.runtime.cluster import history, requests
from connectors.runtime.cluster.counts import SharedArrivals
from connectors.runtime.cluster.errors import LeaseLostError
from connectors.runtime.cluster.membership import Membership, Report
from connectors.runtime.cluster.outbox import Outbox
from connectors.runtime.cluster.returns import SharedReturns
from connectors.runtime.cluster.storage import TermStorage
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.fanout.ledger import KEPT_FOR
from connectors.runtime.notices.troubles import troubles_of
from connectors.runtime.recovery.returns import RETURN_DEADLINE
from connectors.runtime.storage import Writable

_REMOTE_ACTIONS = ("retry", "pause", "resume", "resend", "skip", "park", "drop", "replay")
_PRUNE_EVERY = 60.0
_PRUNE = f"""
    WITH redelivered AS (DELETE FROM redeliveries WHERE at < now() - interval '{RETURN_DEADLINE} s')
    DELETE FROM progress p WHERE $1 AND at < now() - interval '{KEPT_FOR} s'
    AND NOT EXISTS (SELECT FROM records WHERE correlation = p.correlation)
"""


class Term:
    """The term of a standby, or of a replica without the database. `WorkingTerm` is the one that delivers."""

    works = False

    def __init__(self, storage: Writable, *, has_joined: bool = True) -> None:
        self.storage = storage
        self.has_joined = has_joined
        self.is_over = False
        """The term is ending so that another can begin. The process goes on."""
        self._parts: Assembly | None = None
        self._actions: Actions | None = None

    def begin(self, parts: Assembly, actions: Actions) -> None:
        self._parts, self._actions = parts, actions
        self.storage.at_close(self._let_go)
        if self.is_over:
            parts.pump.stop()

    def end(self, error: ExitError | None = None) -> None:
        self.is_over = True
        if self._parts:
            self._parts.pump.stop(error)

    def _let_go(self) -> None:
        self._parts = self._actions = None

    def report(self) -> Report:
        return Report(False, self._actions.observer.snapshot().model_dump_json() if self._actions else None)


class WorkingTerm(Term):
    works = True
    storage: TermStorage

    def __init__(
        self, storage: TermStorage, member: Membership, outbox: Outbox, *, takes_requests: bool
    ) -> None:
        super().__init__(storage)
        self.served_at = 0.0
        self._member = member
        self._outbox = outbox
        self._takes_requests = takes_requests
        self._pauses = member.view.pauses
        self._serving: set[asyncio.Task[None]] = set()
        self._is_handing_over = False
        self._prune_at = 0.0

    def begin(self, parts: Assembly, actions: Actions) -> None:
        super().begin(parts, actions)
        for pump in parts.pumps:
            pump.may_send, pump.before_settling = self._may_send, self._require_lease

    def _let_go(self) -> None:
        super()._let_go()
        for task in self._serving:
            task.cancel()

    def report(self) -> Report:
        if not (self._parts and self._actions and self._parts.events.counts["started"]):
            return super().report()
        is_told = self._parts.settings.notify.urls_file
        troubles = json.dumps(troubles_of(self._parts, self._actions.observer)) if is_told else None
        return Report(self._is_open_to_requests, super().report().snapshot, troubles)

    def hand_over(self) -> None:
        """Stops sending, and ends the term once no request is in flight. A cancelled one would repeat."""
        self._is_handing_over = True
        if parts := self._parts:
            for branch in parts.branches:
                branch.pump.sink.flush()
            if not (self._serving or any(job.task for pump in parts.pumps for job in pump.custody.jobs)):
                self.end()

    def after_outage(self) -> None:
        if parts := self._parts:
            parts.pump.retry_now()
            # A write to a buffer may have been committed although it failed, so the buffer is read anew.
            if any(branch.buffer for branch in parts.branches):
                self._is_handing_over = True

    async def follow(self) -> None:
        """Acts on what a renewal has found. Raises `ExitError`."""
        member = self._member
        if self._is_handing_over or member.wants_other_claims:
            self.hand_over()
        if not (parts := self._parts) or parts.pump.stopping.is_set():
            return
        if member.view.pauses != self._pauses:
            parts.follow_pauses()
            self._pauses = member.view.pauses
        self._adopt_orphans(parts)
        if member.view.has_requests and self._is_open_to_requests:
            for request in await requests.begin(member):
                self._serving.add(task := asyncio.create_task(self._serve(request)))
                task.add_done_callback(self._serving.discard)
        assert isinstance(parts.arrivals, SharedArrivals)
        await parts.arrivals.collect()
        if self.storage.leads and time.monotonic() >= self._prune_at:
            limits, self._prune_at = parts.settings.history, time.monotonic() + _PRUNE_EVERY
            await member.db.rows_soon(_PRUNE, member.sharing is Sharing.BY_SOURCE)
            if await history.prune(member.db, limits):
                self._prune_at = 0

    @property
    def _is_open_to_requests(self) -> bool:
        is_running = (
            self._parts and self._parts.events.counts["started"] and not self._parts.pump.stopping.is_set()
        )
        return bool(self._takes_requests and is_running and not self._is_handing_over)

    def _may_send(self) -> bool:
        return not (self._is_handing_over or self._member.db.failure or self._member.is_lost)

    def _require_lease(self) -> None:
        if self._member.is_lost:
            raise LeaseLostError
        if failure := self._member.db.failure:
            raise failure.with_traceback(None)

    def _adopt_orphans(self, parts: Assembly) -> None:
        """Sends the safety copies that no replica has claimed since the queue reported itself empty."""
        pump, status, returns = parts.pump, parts.context.status, parts.pump.custody.returns
        is_waiting = any(each.paused or each.outage.active for each in parts.pumps) or status.trouble
        if (
            self._member.sharing is Sharing.BY_SOURCE
            and pump.caught_up
            and pump.is_drained
            and not is_waiting
        ):
            assert isinstance(returns, SharedReturns)
            if returns.has_overdue_copies:
                pump.catch_up(complete=True)

    async def _serve(self, request: requests.Request) -> None:
        with suppress(ExitError):  # The operator is told that no answer came.
            if request.action not in _REMOTE_ACTIONS or not self._actions:
                result = control.refusal(ExitCode.NOT_DONE, f"This replica knows no {request.action}.")
            elif request.action in ("resend", "skip") and not self.storage.share.is_whole:
                result = control.refusal(ExitCode.TRY_LATER, "Another replica has just joined. Try again.")
            else:
                result = await control.answer(self._actions, request.action, request.arguments)
            # Publish before answering, so that the operator's next command sees the change.
            if self._parts:
                self._parts.bookkeeper.totals()  # Moves the latest counts into the outbox.
            await self._outbox.send()
            await self._member.beat(self.report())
            await requests.answer(self._member, request, result)
        self.served_at = time.monotonic()
