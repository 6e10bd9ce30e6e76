"""How bad input is reported."""

from collections.abc import Iterator
from contextlib import contextmanager

from connectors.contract import printable

_LONGEST_SHOWN_NAME = 200


class PartsError(Exception):
    """The parent cannot be taken apart. The text says where, why and what to do, and quotes no record."""

    def __init__(
        self, cause: str, remedy: str, member: str = "", line: int | None = None, record: int | None = None
    ) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy
        self.member = member
        self.line = line
        self.record = record

    def __str__(self) -> str:
        member = self.member
        if len(member) > _LONGEST_SHOWN_NAME:
            member = f"…{member[-_LONGEST_SHOWN_NAME:]}"
        place = (member, self.line and f"line {self.line}", self.record and f"record {self.record}")
        where = ", ".join(each for each in place if each)
        return printable(f"{where}{': ' if where else ''}{self.cause}. {self.remedy}")


@contextmanager
def within(member: str) -> Iterator[None]:
    """Adds the member's name to a `PartsError`, unless the error already names a nested member."""
    try:
        yield
    except PartsError as error:
        error.member = error.member or member
        raise


def too_long(limit: int, *, line: int | None = None, record: int | None = None) -> PartsError:
    remedy = "Raise parts.max_record, or check that parts.split names the right format."
    return PartsError(f"a record has more than {limit:,} bytes", remedy, line=line, record=record)


def damaged(kind: str, how: str = "is damaged") -> PartsError:
    return PartsError(f"the {kind} data {how}", "Have it sent again, whole.")


def truncated(kind: str) -> PartsError:
    return damaged(kind, "is truncated")
