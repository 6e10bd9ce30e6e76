"""A sink's own queue on disk. A message in it counts as delivered, as far as the source is concerned."""

import asyncio
import io
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from connectors.contract import Lease, Log, Message, is_milestone
from connectors.runtime.errors import DamagedError, ExitError
from connectors.runtime.fanout.delivery import Delivery
from connectors.runtime.pump import Pump
from connectors.runtime.relayed import Relayed
from connectors.runtime.store import Kind, Record, RecordStore

OVERHEAD = 512
"""The bytes that each message counts against the limit, in addition to its body."""
_BYTES_IN_MEMORY = 16 * 1024 * 1024
_PAGE = 64
_DAMAGED = "it was damaged while it waited in the buffer; compare it with its source before a replay"


class _Buffered(Relayed):
    def __init__(self, record: Record, remove: Callable[[Record], None]) -> None:
        super().__init__(record.identity, record.size, record.correlation, record.picked_at)
        self.key, self.line = record.key, record.line
        self._record = record
        self._remove = remove

    async def settle_at_source(self) -> None:
        self._remove(self._record)


class Buffer:
    """All of the sink's messages pass through it, to keep their order.

    `limit` is None if the config no longer has this buffer. It then takes nothing new, and only drains.
    """

    def __init__(self, store: RecordStore, limit: int | None, pump: Pump, log: Log) -> None:
        self.limit = limit
        self.count, size = store.totals()
        self.bytes = size + self.count * OVERHEAD
        self.is_full = False
        self.trouble: str | None = None
        self.on_empty: Callable[[], None] = lambda: None
        self.is_source_caught_up = False
        self._store = store
        self._pump = pump
        self._log = log
        self._waiting: deque[tuple[Delivery, Message]] = deque()
        self._next: deque[Record] = deque()
        self._read_up_to = 0
        self._given = 0
        self._given_bytes = 0
        self._is_turn_due = False
        self._is_open = False
        self._failures = 0

    def open(self) -> None:
        """Starts feeding the pump. A daemon calls this once the sink is open; most commands never do."""
        self._is_open = True
        self._turn_soon()

    def offer(self, delivery: Delivery, message: Message) -> None:
        self._waiting.append((delivery, message))
        self._turn_soon()

    def turn(self) -> None:
        """Stores the offered messages that fit, in one synced write, and feeds the pump while it has room."""
        self._is_turn_due = False
        try:
            try:
                self._take_in()
            finally:
                if self._is_open and not self._pump.stopping.is_set():
                    self._feed()
        except ExitError as error:
            self.trouble, self._failures = str(error), self._failures + 1
            if is_milestone(self._failures):
                self._log.warning("state_unwritable", detail=self.trouble)
        else:
            self.trouble, self._failures = None, 0

    def _turn_soon(self) -> None:
        if not self._is_turn_due:
            self._is_turn_due = True
            asyncio.get_running_loop().call_soon(self.turn)

    def _take_in(self) -> None:
        waiting = self._waiting = deque(entry for entry in self._waiting if not entry[0].withdrawn)
        if not self.limit:
            while waiting and not self.count:
                self._pump.take(Lease(*waiting.popleft()))
            self.is_full = bool(self.count)
            return
        if not self.count:
            # A failed write also sets `is_full`, and with no message to remove, nothing else would clear it.
            self.is_full = False
        records: list[Record] = []
        size = self.bytes
        for delivery, message in waiting:
            # A message larger than the whole buffer is let in when the buffer is empty.
            if size and size + message.size + OVERHEAD > self.limit:
                self.is_full = True
                break
            size += message.size + OVERHEAD
            records.append(_record_of(delivery, message))
        # If the write fails, halve the batch: a nearly full disk may still take a few.
        while records and not self._save(records, must=len(records) == 1):
            del records[len(records) // 2 :]
        self.count += len(records)
        self.bytes += sum(record.size + OVERHEAD for record in records)
        for delivery in [waiting.popleft()[0] for _ in records]:
            delivery.finish()

    def _save(self, records: list[Record], *, must: bool) -> bool:
        try:
            self._store.save(*records)
        except ExitError:
            self.is_full = True
            if must:
                raise
            return False
        return True

    def _feed(self) -> None:
        pump, has_given = self._pump, False
        while self._given < self.count and pump.has_room and self._given_bytes < _BYTES_IN_MEMORY:
            if not self._next:
                self._next.extend(self._store.after(self._read_up_to, _PAGE))
                if not self._next:
                    raise DamagedError(f"{self._store.place} was changed by another program. Restart.")
                self._read_up_to = self._next[-1].id or 0
            record = self._next[0]
            try:
                message = record.message(self._store.read(record))
            except DamagedError:
                self._park_damaged(record)
                self._next.popleft()
                continue
            self._next.popleft()
            self._given, self._given_bytes, has_given = self._given + 1, self._given_bytes + record.size, True
            pump.take(Lease(_Buffered(record, self._settle), message))
        is_last = self._given == self.count and self.is_source_caught_up
        if has_given and (is_last or self._given_bytes >= _BYTES_IN_MEMORY):
            pump.catch_up(complete=False)

    def _park_damaged(self, record: Record) -> None:
        parked = Record(record.identity, record.correlation, record.size, envelope=record.envelope)
        parked.at_source, parked.since = False, record.picked_at
        with suppress(DamagedError), self._store.body(record) as body:
            parked.unsaved_body = io.BytesIO(body.read())
        custody = self._pump.custody
        if not custody.stand_ins.park(parked, _DAMAGED):
            custody.records.abandon_write(parked)
            raise DamagedError(f"A damaged message in the buffer cannot be parked. {custody.records.trouble}")
        self._remove(record)

    def _settle(self, record: Record) -> None:
        self._remove(record)
        self._given, self._given_bytes = self._given - 1, self._given_bytes - record.size

    def _remove(self, record: Record) -> None:
        self._store.delete_unsynced(record)
        self.count -= 1
        self.bytes = self.bytes - record.size - OVERHEAD if self.count else 0
        self.is_full = False
        self._turn_soon()
        if not self.count:
            self.on_empty()


def _record_of(delivery: Delivery, message: Message) -> Record:
    record = Record(delivery.identity, delivery.correlation, message.size, kind=Kind.COPY)
    record.key, record.line, record.picked_at = delivery.key, delivery.line, delivery.picked_at
    record.attach(message)
    return record
