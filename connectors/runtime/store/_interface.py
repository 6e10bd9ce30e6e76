"""The interface of a store of records, in SQLite or PostgreSQL."""

import zlib
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import BinaryIO

from connectors.runtime.errors import DamagedError
from connectors.runtime.store._record import Kind, Record

_REMEDY = "Save what is left of it with `doorstep parked export`, then replay it with --body, or drop it."
_CHUNK = 1024 * 1024


class RecordStore(ABC):
    """Its methods raise `ExitError`, with the cause and the remedy, when the disk or the database fails."""

    place: str
    """Where the store is, for error messages."""
    sole_sink: str | None = None
    """The sink of records that name none, because they were parked while the connector had only that sink."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def verify(self) -> list[str]:
        """A writer calls this first. Raises if the store is damaged; parks and describes damaged records."""

    @abstractmethod
    def save(self, *records: Record) -> None:
        """Saves all or none, and syncs. A new record gets its id, and an unsaved body is written."""

    @abstractmethod
    def delete(self, *records: Record) -> None: ...

    def delete_unsynced(self, record: Record) -> None:
        """A faster delete. It survives a crash, but after a power cut the record may be back."""
        self.delete(record)

    @abstractmethod
    def get(self, record_id: int) -> Record | None: ...

    @abstractmethod
    def after(self, record_id: int, most: int) -> list[Record]:
        """Up to `most` records with higher ids. This and all other lists are ordered by id."""

    @abstractmethod
    def of_kind(self, *kinds: Kind) -> list[Record]: ...

    @abstractmethod
    def still_at_source(self) -> list[Record]: ...

    @abstractmethod
    def count(self, kind: Kind) -> int: ...

    @abstractmethod
    def totals(self) -> tuple[int, int]:
        """How many records there are, and the bytes of their bodies."""

    @abstractmethod
    def parked_by_sink(self) -> dict[str | None, int]: ...

    @abstractmethod
    def body(self, record: Record) -> AbstractContextManager[BinaryIO]:
        """The bytes as they are stored, unchecked. Raises `DamagedError` if there are none."""

    @abstractmethod
    def read(self, record: Record) -> bytes:
        """The record's body. Raises `DamagedError` unless these are the bytes that were saved."""

    @abstractmethod
    def damage_of(self, record: Record) -> str | None:
        """The cause and the remedy, if the record or its body is damaged. It reads the whole body."""

    @abstractmethod
    def lack_of_room(self, size: int) -> str | None:
        """Why a body of this size could not be stored now, with the remedy."""

    def _missing_body(self, record: Record) -> DamagedError:
        return DamagedError(
            f"{self.place} is damaged: the body of message {record.id} is missing. "
            "Replay it with --body, or drop it."
        )

    def _changed(self, what: str, record_id: int | None) -> str:
        return f"{self.place} is damaged: the {what} of message {record_id} has changed. {_REMEDY}"


def keeps_body(record: Record) -> bool:
    return record.kind.holds_message and record.keeps_body


def checksum_of(body: BinaryIO) -> int:
    body.seek(0)
    checksum = 0
    while chunk := body.read(_CHUNK):
        checksum = zlib.crc32(chunk, checksum)
    return checksum
