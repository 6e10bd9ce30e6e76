"""What is remembered of one message."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import BinaryIO

from connectors.contract import Message

ALL_SINKS = "*"
"""As a record's `sink`: the message is the router's, and has yet to be split and routed."""


class Kind(StrEnum):
    NOTE = "note"
    """No body: only what must outlast a restart, such as the correlation."""
    COPY = "copy"
    """A safety copy of a message that its source should still have."""
    PARKED = "parked"
    REMOVED = "removed"
    """No body: an operator dropped or replayed it while its source still had it. It is settled unsent."""

    @property
    def holds_message(self) -> bool:
        return self in (Kind.COPY, Kind.PARKED)


@dataclass(slots=True, eq=False)
class Record:
    """What is known of one message. It reaches the store only when the message meets trouble."""

    identity: str
    correlation: str
    size: int
    id: int | None = None
    kind: Kind = Kind.NOTE
    fingerprint: str = ""
    key: str | None = None
    """Its ordering key."""
    envelope: str = "{}"
    """The content type, file name, headers and values for templates, as JSON."""
    has_body: bool = False
    at_source: bool = True
    """The message is not settled, so the source may offer it again."""
    presumed_gone: bool = False
    """Parked only because its source did not return it. If the source does after all, it is tried again."""
    reason: str = ""
    """Why the message is parked."""
    since: float | None = None
    """When the message's trouble began. For `REMOVED`: when its source first moved on without it."""
    attempts: int = 0
    refusals: int = 0
    outcome: str | None = None
    status: int | None = None
    reply: str = ""
    deliveries: int | None = None
    """The source's delivery count for the message, at the last pickup."""
    endangered: bool = False
    """The source counts deliveries, and so may drop the message by itself at a limit."""
    serial: str | None = None
    """The source's own stable id for this very message, if it has one."""
    line: str | None = None
    """The queue that the message came from, if the source reads several."""
    picked_at: float | None = None
    """When the message was first picked up."""
    body_checksum: int | None = None
    sink: str | None = None
    """The sink that the message is for, or `ALL_SINKS`. None from a connector with one sink and no parts."""
    damage: str | None = None
    """The cause and the remedy, if the stored row is damaged. The other fields then hold placeholders."""
    unsaved_body: BinaryIO | None = field(default=None, repr=False)
    labels: Mapping[str, str] | None = field(default=None, repr=False)
    """Extra fields for the message's events."""
    reported: bool = field(default=False, repr=False)
    """Whether this process has logged the message's trouble."""
    doubted_at: int | None = field(default=None, repr=False)
    """How many attempts the pump had begun when this message last got an ambiguous answer."""

    @property
    def keeps_body(self) -> bool:
        return self.has_body or self.unsaved_body is not None

    @property
    def only_needs_settling(self) -> bool:
        return self.kind in (Kind.PARKED, Kind.REMOVED)

    @property
    def last_words(self) -> str:
        return f"{self.status or ''} {self.reply}".strip()

    def attach(self, message: Message) -> None:
        """Makes the next save store this message's body and envelope."""
        envelope = {"content_type": message.content_type, "filename": message.filename}
        # Unlike orjson, json can carry a name that was not UTF-8.
        values = {"values": dict(message.values)} if message.values else {}
        self.envelope = json.dumps({**envelope, "headers": dict(message.headers), **values})
        self.unsaved_body = io.BytesIO(message.body)

    def message(self, body: bytes) -> Message:
        return Message(
            self.identity, body, **json.loads(self.envelope), picked_at=self.picked_at or self.since
        )
