"""What an answer from the door means."""

import time
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from enum import StrEnum

RETRY_AFTER_LIMIT = 15 * 60


class Outcome(StrEnum):
    ACCEPTED = "accepted"
    """The message is safe, and may be settled at its source."""
    STOP = "stop"
    """The credential was refused. Every other message would get the same answer."""
    REFUSED = "refused"
    """This message was refused; others may pass."""
    UNAVAILABLE = "unavailable"
    """Never the message's fault: try again later."""
    TOO_LARGE = "too_large"


@dataclass(frozen=True, slots=True)
class Answer:
    outcome: Outcome
    status: int | None = None
    """None if nothing answered."""
    detail: str = ""
    """A bounded piece of the reply, or why there was none. Safe to log."""
    retry_after: float | None = None
    ambiguous: bool = False
    """Treated as an outage for now, but as a refusal if other messages are accepted."""
    remedy: str = ""
    """What the operator should change, if the cause is known."""
    about_url: bool = False
    """The outage may affect only this message's URL, so other messages may still pass."""
    receipt: str | None = None
    """What `door.receipt` found in the reply."""
    is_page: bool = False
    """Accepted by its status, but the reply is a web page, such as a login form."""

    @property
    def throttled(self) -> bool:
        """Unavailable, because the caller is going too fast."""
        return self.status == 429 and self.outcome is Outcome.UNAVAILABLE

    def __str__(self) -> str:
        return " ".join(filter(None, (str(self.status or ""), self.detail)))


def outcome_of(status: int) -> Outcome:
    if 200 <= status < 300:
        return Outcome.ACCEPTED
    if status in (401, 403):
        return Outcome.STOP
    if status == 413:
        return Outcome.TOO_LARGE
    if 400 <= status < 500 and status not in (404, 405, 407, 408, 421, 425, 426, 429):
        return Outcome.REFUSED
    return Outcome.UNAVAILABLE


def retry_after(header: str | None) -> float | None:
    """The wait that a `Retry-After` header asks for, in seconds or as a date, within the limit."""
    if header is None:
        return None
    try:
        seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(header)) else float(header)
    except (ValueError, OverflowError):
        return None
    return min(seconds, RETRY_AFTER_LIMIT) if seconds > 0 else None
