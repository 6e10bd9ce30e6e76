"""How batches of messages or entities become tables."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from connectors.contract import Message
from connectors.sinks.extract._engine import Engine
from connectors.sinks.extract._folder import Change, Folder

RowT = TypeVar("RowT")


class Batches(Protocol[RowT]):
    window: int
    tables: list[str]
    """The names of the tables that exist from the start."""

    def row(self, message: Message, correlation: str) -> RowT:
        """Raises if the message cannot be stored, so that only this message is refused, not its batch."""

    def retype(self, folder: Folder, engine: Engine) -> list[Change]:
        """The changes that give the stored tables the column types that the settings ask for."""

    def prepare(self, folder: Folder, engine: Engine) -> list[Change]:
        """The changes that create any missing tables, and partition them as the settings ask."""

    def stage(self, rows: Sequence[RowT], folder: Folder, engine: Engine) -> list[Change]: ...
