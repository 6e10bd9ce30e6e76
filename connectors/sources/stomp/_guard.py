"""Keeps one subscription from making its queue drop a message that has no safety copy.

A message's first delivery is not copied, since that would cost a sync each. If a connection may have ended
with such messages, they are taken one at a time, and each is copied, until no redelivery is left.
"""

from collections.abc import Sequence

from connectors.contract import described
from connectors.sources.stomp._connection import Connection
from connectors.sources.stomp._dialects import is_artemis, may_count_deliveries
from connectors.sources.stomp._errors import BrokerError, IntakeError
from connectors.sources.stomp._exposure import Exposure
from connectors.sources.stomp._frames import Frame
from connectors.sources.stomp._headers import delivery_count
from connectors.sources.stomp._item import StompItem
from connectors.sources.stomp._queue import Queue

_LARGE = 64 * 1024
"""If a frame of this size is cut off, its size may be the cause."""


class Guard:
    def __init__(self, exposure: Exposure, connection: Connection, queue: Queue) -> None:
        self.behind = exposure.tally.subscriptions > 0
        """True while redelivered messages with no safety copy may still come."""
        self._exposure = exposure
        self._connection = connection
        self._context = queue.context
        self._line = queue.line
        self._spent_before = exposure.tally.subscriptions
        self._begun = False
        self._single = False
        self._past_returned = False
        self._has_heard = False
        """Whether the headers of any message have arrived."""
        self._cuts_before: int | None = None
        """Set while a large message is counted as cut off, in case it kills this process."""
        self._is_arriving = False
        self._copying = True
        """False once a copy fails, since each copy that cannot be written stays in memory."""
        self._largest_left: int | None = None
        """The size of the largest message that goes back to the broker with no copy, unseen by the pump."""

    @property
    def may_count(self) -> bool:
        counts = self._exposure.tally.counts
        return may_count_deliveries(self._connection.server) if counts is None else bool(counts)

    @property
    def awaits_quiet(self) -> bool:
        return self.behind and not (self._past_returned or self._exposure.may_linger)

    @property
    def wants_the_rest(self) -> bool:
        """Whether a subscription that is ending should wait for what the broker has already handed out."""
        return (
            self._begun and self.may_count and self._copying and (self.behind or self._largest_left is None)
        )

    def allows_wide_prefetch(self, *, passes_held: bool) -> bool:
        """At a prefetch of 1, a held message blocks all. `passes_held` risks one more uncopied delivery."""
        return not (self.may_count and self.behind and self._spent_before >= 1 + passes_held)

    def before_subscribing(self, prefetch: int) -> None:
        self._single = prefetch == 1
        spent = max(self._spent_before, 1) if self._single else self._spent_before + 1
        if not self.may_count:
            self.behind = False
        elif not self._exposure.spend(spent):
            raise BrokerError(self._exposure.why_unwritable())
        self._begun = True

    def began(self, frame: Frame) -> None:
        """Called when a message's headers have arrived, and its body is on its way."""
        self._has_heard = self._is_arriving = True
        if self.may_count and not (self._single or self._exposure.tally.busy):
            self._exposure.update(busy=True)
        count, length = delivery_count(frame.headers), frame.headers.get("content-length", "")
        if count is None and frame.headers.get("redelivered") == "true":
            self._learn(counts=is_artemis(self._connection.server))
        elif count and length.isdecimal() and int(length[:18]) >= _LARGE:
            before = self._exposure.tally.cuts if self._cuts_before is None else self._cuts_before
            self._cuts_before = before
            # A message cannot have been cut off more often than it was delivered.
            self._exposure.update(cuts=max(before, min(before + 1, count)))

    def received(self, item: StompItem) -> None:
        self._has_heard, self._is_arriving = True, False
        item.endangered |= bool(item.returned) and is_artemis(self._connection.server)
        if item.returned:
            self._exposure.message_returned()
            self._learn(counts=item.endangered)
        else:
            self.nothing_more_has_returned()  # A queue sends its redeliveries before any new message.
        if not item.is_copyable and self.may_count:
            why = "STOMP does not carry its content" if item.lacks_content else "it is too large for the disk"
            self._exposure.update(obstacle=f"{item.identity} cannot be copied, as {why}")

    def can_send_back(self, item: StompItem) -> bool:
        """Whether it is safe to end the subscription before the pump has taken this newly arrived message."""
        self.review([])
        return not self.may_count or (item.is_copyable and not self._context.copies.lack_of_room(item.size))

    def goes_back_untaken(self, item: StompItem, *, on_purpose: bool = False) -> None:
        if not self.may_count:
            return
        # With a delivery limit of 0, the queue drops even a message on its first delivery.
        item.endangered |= on_purpose
        if not (item.endangered and self._copying):
            self._largest_left = max(self._largest_left or 0, item.size)
            return
        try:
            self._context.copies.keep(item)
        except MemoryError as error:
            self._exposure.update(obstacle=f"{item.identity} cannot be copied ({described(error)})")
        self._copying = self._context.safeguard()

    def nothing_more_has_returned(self) -> None:
        self._past_returned = not self._exposure.may_linger

    def queue_is_empty(self) -> None:
        self.nothing_more_has_returned()
        if self._exposure.tally.busy and not self._exposure.may_linger:
            self._exposure.update(busy=False)

    def review(self, untaken: Sequence[StompItem]) -> None:
        """Brings the stored tally up to date, in case of a crash."""
        if not self.may_count:
            return
        if self._cuts_before is not None and not (self._is_arriving or untaken):
            self._exposure.update(cuts=self._cuts_before)
            self._cuts_before = None
        copies = self._context.copies
        new = (item.size for item in untaken if not item.returned)
        largest = max(copies.largest_missing(self._line) or 0, self._largest_left or 0, *new)
        unfit_size = largest if largest and copies.lack_of_room(largest) else 0
        self._exposure.update(unfit_size=unfit_size)
        if self.behind and self._past_returned and not (unfit_size or any(i.returned for i in untaken)):
            self.behind, self._cuts_before = False, None
            self._exposure.reset(subscriptions=1)

    def ended(self, *, received_all: bool, broke_at_once: bool, disconnected_cleanly: bool) -> None:
        """Updates the tally at the end of a subscription.

        `received_all` means that every message that the broker sent has arrived. `broke_at_once` means that
        the connection was lost as soon as the broker could send a message.
        """
        if not (self._begun and self.may_count):
            return
        self.review([])
        exposure, connection = self._exposure, self._connection
        if not disconnected_cleanly:
            exposure.connection_died()
        all_copied = self._largest_left is None and self._context.copies.largest_missing(self._line) is None
        if isinstance(connection.ended, IntakeError):
            exposure.update(obstacle=str(connection.ended))
        elif received_all and all_copied and not (self.behind or exposure.tally.obstacle):
            exposure.reset(busy=False)
        elif broke_at_once and self._single and self.behind and not self._is_arriving:
            if self._has_heard:
                exposure.update(interrupted=True)
            else:
                exposure.update(fruitless=exposure.tally.fruitless + 1)

    def _learn(self, *, counts: bool) -> None:
        tally = self._exposure.tally
        if not counts:
            self.behind = False
            self._exposure.reset(counts=False, obstacle="")
        elif not tally.counts:
            self._exposure.update(counts=True, subscriptions=max(tally.subscriptions, 1))
