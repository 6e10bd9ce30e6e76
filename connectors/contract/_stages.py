"""The steps of a probe."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    PASSED = "passed"
    SKIPPED = "skipped"
    WARNING = "warning"
    FAILED = "failed"
    DENIED = "denied"
    """Failed, because a credential was refused."""


@dataclass(frozen=True, slots=True)
class Stage:
    name: str
    verdict: Verdict
    detail: str = ""
    remedy: str = ""
