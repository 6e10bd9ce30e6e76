"""One replica: renews its lease, rejoins if that is lost, and decides when each term begins and ends."""

import asyncio
import time
from contextlib import suppress
from typing import Literal, Self

from connectors.contract import Log, Sharing, is_milestone
from connectors.runtime.cluster.belonging import note_joined
from connectors.runtime.cluster.counts import totals_of
from connectors.runtime.cluster.errors import LeaseLostError
from connectors.runtime.cluster.membership import Membership, NotYetError, Report
from connectors.runtime.cluster.outbox import Outbox
from connectors.runtime.cluster.storage import IdleStorage, TermStorage
from connectors.runtime.cluster.term import Term, WorkingTerm
from connectors.runtime.cluster.work import agreed_settings, differences, disagreement
from connectors.runtime.database import state_errors
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.settings import Settings
from connectors.runtime.state import StateDirectory

Role = Literal["daemon", "once", "command"]

_TURN = 0.25
"""The seconds between renewals while there are events to store, or a claim is awaited."""
_IDLE_TURN = 1.0
_ALERT_AFTER_REQUEST = 3.0
_TURN_WHEN_ALERT = 0.02
"""Poll quickly after an operator's request, since more often follow, as with `parked replay --all`."""
_LONGEST_RETRY_GAP = 1.0


class Replica:
    """A context manager, which tries to join on entry and leaves on exit."""

    def __init__(self, settings: Settings, log: Log, role: Role) -> None:
        self.settings = settings
        self.obstacle: ExitError | None = None
        """Why this replica has not joined, or cannot reach the database."""
        self._log = log
        self._role = role
        self._state = StateDirectory(settings.state_path)
        self._term: Term | None = None
        self._fatal: Exception | None = None
        self._failures = 0
        self._led_last: bool | None = None
        """Whether this replica was the leader at its last renewal. None before the first."""
        self._keeper: asyncio.Task[None] | None = None
        self._watchdog: asyncio.TimerHandle | None = None
        self._member = Membership(settings, wants_all=role != "daemon")
        self._outbox = Outbox(self._member)
        self._teller = None
        if role != "command" and settings.notify.urls_file:
            from connectors.runtime.cluster.telling import Teller

            self._teller = Teller(settings, log)

    async def __aenter__(self) -> Self:
        self.require_no_local_state(self._state)
        # Wait briefly for the join: a healthy start then shows no standby, and an outage blocks no start.
        first = asyncio.create_task(self._turn())
        self._keeper = asyncio.create_task(self._keep(first))
        await asyncio.wait([first], timeout=_IDLE_TURN)
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._keeper:
            self._keeper.cancel()
        if self._watchdog:
            self._watchdog.cancel()
        await self._member.leave(error)

    async def begin_term(self) -> Term:
        """Raises any error that should end the process, such as a refused login."""
        if self._member.is_lost:
            self._renew_membership()
        member = self._member
        if self._is_in_touch():
            try:
                await member.rebalance(Report())
            except ExitError as error:
                self._fail(error)
        if self._fatal:
            raise self._fatal
        if self._can_work():
            is_command = self._role == "command"
            storage = TermStorage(self.settings, member, self._outbox, is_command=is_command)
            self._term = WorkingTerm(storage, member, self._outbox, takes_requests=not is_command)
            self._led_last = storage.leads
            if member.sharing is not Sharing.BY_SOURCE:
                self._log.info("claimed", slots=len(storage.share.slots), of=storage.share.count)
        else:
            idle = IdleStorage(self._state, lambda: totals_of(self._member.view.totals))
            self._term = Term(idle, has_joined=bool(member.group))
        self._show_condition()
        return self._term

    async def begin_working_term(self, deadline: float) -> Term:
        """Waits for all slots on behalf of a command, which fails at once in an outage."""
        give_up_at = time.monotonic() + deadline
        while not (term := await self.begin_term()).works:
            while not term.is_over:
                if self.obstacle and (
                    time.monotonic() > give_up_at or not isinstance(self.obstacle, NotYetError)
                ):
                    raise self.obstacle
                if time.monotonic() > give_up_at:
                    raise ExitError(ExitCode.TRY_LATER, "The replicas did not lend their claims. Try again.")
                await asyncio.sleep(_TURN_WHEN_ALERT)
        return term

    def require_reloadable(self, settings: Settings) -> None:
        """Raises `ExitError` if this replica could not go on beside the others with these settings."""
        if settings.name != self.settings.name:
            raise ExitError(ExitCode.CONFIG, "The shared state goes by `name`, so that cannot change.")
        keys = differences(agreed_settings(settings), agreed_settings(self.settings))
        others = [each.label for each in self._member.view.members if each.id != self._member.id]
        if keys and others:
            raise disagreement(settings, others[0], keys)

    async def rest_after(self, error: Exception) -> None:
        """Backs off after a database error has ended a term, or kept it from beginning."""
        if not isinstance(error, LeaseLostError):
            self._log.warning("database_unavailable", detail=str(error))
            await asyncio.sleep(_TURN)

    async def end_term(self) -> None:
        self._term = None
        if not (self._member.is_lost or self._member.db.failure):
            with suppress(ExitError):
                await self._outbox.send()

    def _renew_membership(self) -> None:
        former = self._member
        former.end()
        self._member = Membership(self.settings, wants_all=former.wants_all, former=former.id)
        self._outbox = self._outbox.continued_by(self._member)

    @staticmethod
    def require_no_local_state(state: StateDirectory) -> None:
        with state_errors(state.path):
            if state.parked.exists():
                raise ExitError(
                    ExitCode.CONFIG,
                    f"{state.path} holds this connector's state from before [cluster] was set. Move it into "
                    "the database with `doorstep state migrate`.",
                )

    def _is_in_touch(self) -> bool:
        return bool(self._member.view.members) and not (self.obstacle or self._member.is_lost)

    def _can_work(self) -> bool:
        member = self._member
        if not self._is_in_touch():
            return False
        if member.wants_all:
            return member.share.is_whole
        return bool(member.share.slots) or member.sharing is Sharing.BY_SOURCE

    async def _keep(self, first: asyncio.Task[None]) -> None:
        await first
        while not self._fatal:
            rested = 0.0
            while rested < (pause := self._pause()):
                await asyncio.sleep(step := min(pause, _TURN))
                rested += step
            await self._turn()

    def _pause(self) -> float:
        term, member = self._term, self._member
        if self.obstacle:
            return min(_TURN * self._failures, _LONGEST_RETRY_GAP, member.lease / 10)
        if not isinstance(term, WorkingTerm) or not self._outbox.is_empty or member.wants_other_claims:
            return _TURN
        if time.monotonic() - term.served_at < _ALERT_AFTER_REQUEST:
            return _TURN_WHEN_ALERT
        return min(_IDLE_TURN, member.lease / 8)

    async def _turn(self) -> None:
        member = self._member
        try:
            if not member.is_lost:
                await self._exchange(member)
        except ExitError as error:
            if member is self._member:
                self._fail(error)
        except Exception as error:
            if member is self._member:
                self._fatal = error
        self._review()
        if self._teller:
            leads = isinstance(self._term, WorkingTerm) and self._term.storage.leads
            outage = self.obstacle if self._led_last is not False else None
            self._teller.look(self._member, outage, leads=leads)

    async def _exchange(self, member: Membership) -> None:
        had_failed = bool(self.obstacle or member.db.failure)
        if not member.group:
            await member.join()
            note_joined(self._state, member.group)
        await self._outbox.send()
        await member.beat(self._term.report() if self._term else Report())
        if self._failures:
            self._log.info("database_available")
        self.obstacle, self._failures = None, 0
        self._led_last = member.share.is_first
        if isinstance(term := self._term, WorkingTerm):
            if had_failed:
                term.after_outage()
            await term.follow()

    def _fail(self, error: ExitError) -> None:
        if error.code is not ExitCode.TRY_LATER:
            self._fatal = error
        elif isinstance(error, LeaseLostError):
            self._member.end()
        else:
            self.obstacle, self._failures = error, self._failures + 1
            if is_milestone(self._failures):
                event = "not_joining" if isinstance(error, NotYetError) else "database_unavailable"
                self._log.warning(event, detail=str(error))

    def _review(self) -> None:
        """Ends the term if the lease or the claims require it. A timer runs this too: a renewal may hang."""
        member, term = self._member, self._term
        if self._watchdog:
            self._watchdog.cancel()
        if member.group and not member.is_lost:
            self._watchdog = asyncio.get_running_loop().call_later(member.time_left + 0.01, self._review)
        self._show_condition()
        if not term:
            return
        if self._fatal:
            term.end()
        elif member.is_lost and term.works:
            if not term.is_over:
                self._log.warning("lease_lost", detail=str(LeaseLostError()))
            term.end(LeaseLostError())
        elif member.is_lost:
            self._renew_membership()
        elif not term.works and self._is_in_touch() and (member.wants_other_claims or self._can_work()):
            term.end()

    def _show_condition(self) -> None:
        if not (term := self._term):
            return
        view, storage = self._member.view, term.storage
        is_outage = self.obstacle and not isinstance(self.obstacle, NotYetError)
        storage.trouble = str(self.obstacle) if is_outage else None
        if not (term.works or self.obstacle or view.members):
            storage.trouble = "It has yet to reach the shared database."
        if not term.works:
            active = ", ".join(member.label for member in view.members if member.id in view.owners)
            storage.standby = str(self.obstacle or f"the work is with {active or 'no replica yet'}")
