"""Divides one lease into deliveries, and counts them. The lease is settled once all of them are safe."""

import asyncio
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from connectors.contract import Answer, Bulk, Message, Outcome, Oversize, described, printable
from connectors.parts import PartsError, PartsSettings
from connectors.runtime.custody import Custody
from connectors.runtime.errors import ExitError
from connectors.runtime.events import Events
from connectors.runtime.fanout.branch import Branch
from connectors.runtime.fanout.delivery import Delivery, Piece
from connectors.runtime.fanout.ledger import Ledger
from connectors.runtime.fanout.matching import UNMATCHED, matches
from connectors.runtime.fanout.splitter import Splitter
from connectors.runtime.job import Job, Origin
from connectors.runtime.store import Record
from gateway_client.template import Values

BYTES_OF_PARTS = 16 * 1024 * 1024
"""No further part is handed out while this much of one parent is in memory."""


class Owner(Protocol):
    """What a division needs of the `Router`."""

    custody: Custody

    def on_handed_out(self, job: Job) -> None: ...

    def on_divided(self, division: "Division") -> None: ...

    def put_back(self, job: Job) -> None: ...


@dataclass
class Shared:
    """What all divisions of one connector work with."""

    owner: Owner
    branches: Sequence[Branch]
    ledger: Ledger
    events: Events
    parts: PartsSettings | None
    window: int
    drops_unmatched: bool
    turn_to_split: asyncio.Lock
    """Makes parents be split one at a time, in their order."""

    def __post_init__(self) -> None:
        self._has_routes = any(branch.configured.when for branch in self.branches)

    def matching(self, message: Message, correlation: str, unknown: Collection[str] = ()) -> Sequence[Branch]:
        if not self._has_routes:
            return self.branches
        lookup = Values(message, correlation, self.events.connector or "").of
        return [branch for branch in self.branches if matches(branch.configured.when, lookup, unknown)]


class Division:
    def __init__(
        self, job: Job, item: Message | Bulk, shared: Shared, *, splits: bool, is_retry: bool
    ) -> None:
        self.job = job
        self.splitter: Splitter | None = None
        self.failure: str | None = None
        """Why the message could not be split or handed out to its end."""
        self.is_malformed = False
        self.is_too_large = False
        """A sink found the message too large, and its source passes such messages over."""
        self.has_parked = False
        self.parts_done = 0
        self._item = item
        self._shared = shared
        self._splits = splits
        self._open: dict[Delivery, None] = {}
        self._open_parts = 0
        self._open_bytes = 0
        self._is_handed_out = False
        self._is_over = False
        self._failing: Delivery | None = None
        self._room_made: Callable[[], None] | None = None
        self._task: asyncio.Task[None] | None = None
        self.progress = shared.ledger.begin(
            job.record.correlation, None if is_retry else job.raw, self._stamp
        )
        if self.progress.content:
            self._resume()

    def send_whole(self, message: Message, branches: Sequence[Branch]) -> None:
        self._hand_out(Piece(message, self.job.record.correlation), branches)
        self._all_handed_out(is_whole=True)

    def send_in_parts(self) -> asyncio.Task[None]:
        self._task = asyncio.create_task(self._split())
        return self._task

    def stop_splitting(self) -> None:
        if self._task:
            self._task.cancel()
        if self.splitter:
            self.splitter.abandon()

    def abandon(self) -> None:
        """Withdraws the unfinished deliveries. One in flight is still recorded if its sink accepts it."""
        self._is_over = True
        self.stop_splitting()
        deliveries, self._open = self._open, {}
        for delivery in deliveries:
            delivery.withdraw("its lease has ended")

    def save_progress(self) -> bool:
        return self._shared.ledger.write()

    def on_answer(self, delivery: Delivery, answer: Answer, record: Record) -> None:
        if answer.outcome is Outcome.ACCEPTED:
            self._mark(delivery.sink, delivery.piece)
        elif not self._is_over and answer.outcome is not Outcome.STOP:
            self._copy_failure(delivery, record)
            is_doubted = answer.ambiguous or answer.outcome is not Outcome.UNAVAILABLE
            if self.job.origin is Origin.SCOUT and is_doubted:
                asyncio.get_running_loop().call_soon(self._shared.owner.put_back, self.job)

    def on_end(self, delivery: Delivery, *, is_safe: bool) -> None:
        piece = delivery.piece
        if is_safe:
            self._mark(delivery.sink, piece)
        if delivery not in self._open:
            return
        del self._open[delivery]
        self.is_too_large |= not is_safe
        self.has_parked |= delivery.is_parked
        if is_safe and delivery is self._failing:
            self._clear_failure()
        piece.open -= 1
        if not piece.open:
            self._on_piece_done(piece)
            self._open_parts -= 1
            self._open_bytes -= piece.message.size
            if self._room_made:
                self._room_made()
        self._end_if_done()

    async def _split(self) -> None:
        shared, record = self._shared, self.job.record
        try:
            async with shared.turn_to_split:
                splitter = self.splitter = self._splitter()
                while pieces := await splitter.next():
                    for piece in pieces:
                        await self._await_room()
                        self._send_part(piece)
        except PartsError as error:
            self.failure, self.is_malformed = str(error), True
            before = {"parts": splitter.parts, "records": splitter.records}
            shared.events.about(record, "malformed", detail=self.failure, figures=before)
        except ExitError as error:
            self.failure = str(error)
        except Exception as error:
            self.failure = f"it could not be read to its end: {described(error)}"
        else:
            shared.events.about(
                record, "split", figures={"parts": splitter.parts, "records": splitter.records}
            )
        self._task = None
        self._all_handed_out(is_whole=not self.failure)

    def _splitter(self) -> Splitter:
        shared, progress, parent = self._shared, self.progress, self._item
        assert shared.parts
        ceiling = min(branch.pump.ceiling for branch in shared.branches)
        if progress.batch is None or progress.ceiling is None:
            progress.batch, progress.ceiling = shared.parts.batch, ceiling
        latest = progress.finer[-1] if progress.finer else [progress.batch, progress.ceiling]
        if (finest := [min(shared.parts.batch, latest[0]), min(ceiling, latest[1])]) != latest:
            progress.finer.append(finest)
        # Save the limits before any part is sent, so that a part's identity always means the same records.
        # With one record in each part, it does anyway.
        if progress.batch > 1 and not shared.ledger.pin(progress):
            raise OSError(shared.ledger.trouble)
        if isinstance(parent, Message):
            body = parent.body
            parent = Bulk(replace(parent, body=b""), parent.size, lambda at, length: body[at : at + length])
        limits = [[progress.batch, progress.ceiling], *progress.finer]
        return Splitter(parent, self.job.record.correlation, shared.parts, limits)

    async def _await_room(self) -> None:
        while self._open_parts >= self._shared.window or self._open_bytes >= BYTES_OF_PARTS:
            for branch in self._shared.branches:
                if len(branch.pump.custody.jobs) >= self._open_parts:
                    asyncio.get_running_loop().call_soon(branch.pump.sink.flush)
            made = asyncio.Event()
            self._room_made = made.set
            await made.wait()

    def _send_part(self, piece: Piece) -> None:
        shared, progress = self._shared, self.progress
        owed = [each for each in shared.branches if not progress.has(each.name, piece.start, piece.end)]
        matching = shared.matching(piece.message, piece.correlation)
        wanting = [branch for branch in owed if branch in matching]
        is_unmatched = owed and not matching
        if wanting or is_unmatched:
            parent = self.job.record
            record = Record(piece.message.identity, piece.correlation, piece.message.size)
            record.labels = {**(parent.labels or {}), "parent": parent.correlation}
            shared.events.about(record, "picked_up")
            if is_unmatched:
                self._drop_or_park_unmatched(record, piece.message)
        self._hand_out(piece, wanting)

    def _drop_or_park_unmatched(self, record: Record, message: Message) -> None:
        shared = self._shared
        if shared.drops_unmatched:
            shared.events.about(record, "unmatched", detail=f"{UNMATCHED}, so it is dropped")
            return
        custody = shared.owner.custody
        record.attach(message)
        record.at_source, record.since, record.picked_at = False, message.picked_at, message.picked_at
        if not custody.stand_ins.park(record, UNMATCHED):
            custody.records.abandon_write(record)
            raise OSError(f"a part that no sink wants cannot be parked. {custody.records.trouble}")

    def _hand_out(self, piece: Piece, branches: Sequence[Branch]) -> None:
        owed = [each for each in branches if not self.progress.has(each.name, piece.start, piece.end)]
        piece.open = len(owed)
        if not owed:
            self._on_piece_done(piece)
            return
        self._open_parts += 1
        self._open_bytes += piece.message.size
        for branch in owed:
            delivery = self._delivery(piece, branch)
            self._open[delivery] = None
            branch.offer(delivery)

    def _delivery(self, piece: Piece, branch: Branch) -> Delivery:
        raw, record = self.job.raw, self.job.record
        delivery = Delivery(self, piece, branch.name, record.picked_at)
        delivery.key, delivery.line = record.key, record.line
        delivery.labels = record.labels or delivery.labels
        delivery.parks_at_once = self.job.origin in (Origin.ORPHAN, Origin.REPLAY)
        if raw and raw.is_key_nominal and branch.pump.window > 1:
            delivery.key = f"{record.line}\0{piece.correlation}"
        # A part can be parked alone, whatever its parent's source does with large messages.
        delivery.oversize = raw.oversize if raw and not self._splits else Oversize.HOLD_OR_PARK
        return delivery

    def _on_piece_done(self, piece: Piece) -> None:
        """Also marks the piece done for sinks that did not want it, so that their ranges merge."""
        self.parts_done += 1
        for branch in self._shared.branches if self._splits else ():
            if not self.progress.has(branch.name, piece.start, piece.end):
                self.progress.skipped_by[branch.name] = _route_of(branch)
                self._mark(branch.name, piece)

    def _all_handed_out(self, *, is_whole: bool) -> None:
        self._is_handed_out = True
        if is_whole:
            self._shared.owner.on_handed_out(self.job)
        self._end_if_done()

    def _end_if_done(self) -> None:
        if self._is_handed_out and not (self._open or self._is_over):
            self._is_over = True
            self._shared.owner.on_divided(self)

    def _mark(self, sink: str, piece: Piece) -> None:
        self._shared.ledger.mark(self.progress, sink, piece.start, piece.end)

    def _copy_failure(self, delivery: Delivery, theirs: Record) -> None:
        """Copies a delivery's failure to the lease's record. Saving that makes the safety copy."""
        ours = self.job.record
        if self._failing and not self._failing.withdrawn and ours.refusals > theirs.refusals:
            return
        is_news = (ours.outcome, ours.status) != (theirs.outcome, theirs.status) or ours.id is None
        self._failing = delivery
        ours.outcome, ours.status = theirs.outcome, theirs.status
        ours.reply = printable(f"{delivery.sink}: {theirs.reply}")
        ours.attempts, ours.refusals, ours.doubted_at = theirs.attempts, theirs.refusals, theirs.doubted_at
        if is_news:
            self._shared.owner.custody.copies.save(self.job)

    def _clear_failure(self) -> None:
        record, self._failing = self.job.record, None
        record.outcome, record.status, record.reply, record.refusals = None, None, "", 0
        if self._open or not self._is_handed_out:
            self._shared.owner.custody.records.save(record)

    def _resume(self) -> None:
        progress = self.progress
        earlier, progress.content = progress.content, ""
        self._stamp()
        if progress.content != earlier:
            progress.done.clear()
        for branch in self._shared.branches:
            # The sink's `when` has changed, so it may now want parts that were marked done without being
            # sent. Those cannot be told from the delivered ones, so start it over.
            if progress.skipped_by.get(branch.name) not in (None, _route_of(branch)):
                del progress.skipped_by[branch.name]
                progress.done.pop(branch.name, None)

    def _stamp(self) -> None:
        progress, raw, record = self.progress, self.job.raw, self.job.record
        if not progress.content:
            progress.content, progress.picked_at = self._content(), record.picked_at
            progress.fingerprint = raw.fingerprint if raw else record.fingerprint
            progress.serial, progress.line, progress.deliveries = (
                record.serial,
                record.line,
                record.deliveries,
            )
            progress.identity, progress.size = record.identity, record.size
            progress.perishable = raw.perishable if raw else True

    def _content(self) -> str:
        """Identifies the bytes and how they are split. A `Bulk` has its checksum in its fingerprint."""
        item, parts = self._item, self._shared.parts
        checksum = zlib.crc32(item.body) if isinstance(item, Message) else None
        layout = (parts.unpack, parts.split, parts.at, parts.separator) if parts and self._splits else None
        return ascii((checksum, layout))


def _route_of(branch: Branch) -> str:
    return ascii(sorted(branch.configured.when.items()))
