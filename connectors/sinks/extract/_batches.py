"""What the two kinds of source that give messages have in common."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from connectors.contract import Message
from connectors.sinks.extract._engine import Engine
from connectors.sinks.extract._folder import Change, Folder

RowT = TypeVar("RowT")


class Batches(Protocol[RowT]):
    window: int
    tables: list[str]
    """The names of those that are there from the start."""

    def row(self, message: Message, correlation: str) -> RowT:
        """Raises if the message cannot be stored, so that it alone is refused."""

    def retype(self, folder: Folder, engine: Engine) -> list[Change]:
        """What it takes for the stored tables to have the types that the settings say."""

    def prepare(self, folder: Folder, engine: Engine) -> list[Change]:
        """What it takes for the tables to be there, laid out as the settings say."""

    def stage(self, rows: Sequence[RowT], folder: Folder, engine: Engine) -> list[Change]: ...
