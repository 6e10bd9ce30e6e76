"""What is wrong, and what to do about it."""

from dataclasses import dataclass

from connectors.contract import printable


class ExtractError(Exception):
    def __init__(self, cause: str, remedy: str) -> None:
        self.cause = printable(cause).rstrip(".")
        self.remedy = printable(remedy)
        super().__init__(f"{self.cause}. {self.remedy}")


class NotHereError(ExtractError):
    """This machine lacks something that the extract needs. The extract itself may be sound."""


@dataclass(frozen=True)
class Finding:
    cause: str
    remedy: str
    table: str = ""
    is_error: bool = True
    """False for a warning: the extract follows the rules, or could not be checked here."""

    def __str__(self) -> str:
        return printable(f"{self.table}{': ' if self.table else ''}{self.cause}. {self.remedy}")

    @classmethod
    def of(cls, error: ExtractError, table: str = "") -> "Finding":
        return cls(error.cause, error.remedy, table, not isinstance(error, NotHereError))


def warning(cause: str, remedy: str, table: str = "") -> Finding:
    return Finding(cause, remedy, table, is_error=False)
