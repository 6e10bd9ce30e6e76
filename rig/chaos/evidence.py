"""What was seen from outside a daemon during one scenario. All times are from one monotonic clock."""

import hashlib
import math
from dataclasses import dataclass, field

_LONGEST_KEPT_WHOLE = 512 * 1024
_DIGEST_FOLLOWS = b"\nabridged, with the SHA-256 "


def abridged(body: bytes) -> bytes:
    """A body as the evidence holds it. To save memory, a large one is cut to its first line and its hash."""
    if len(body) <= _LONGEST_KEPT_WHOLE:
        return body
    return body[:40].partition(b"\n")[0] + _DIGEST_FOLLOWS + hashlib.sha256(body).hexdigest().encode()


def sha256_of(body: bytes) -> str:
    """The hash of the whole body, even if it is given abridged."""
    return body.partition(_DIGEST_FOLLOWS)[2].decode() or hashlib.sha256(body).hexdigest()


@dataclass(frozen=True)
class Produced:
    """A message is known by its body, which no other shares."""

    body: bytes
    identity: str | None = None  # None where the broker chooses it
    key: str | None = None  # under order_by


@dataclass
class Post:
    """One whole request to the queue path."""

    body: bytes
    identity: str
    correlation: str
    began: float
    accepted: float | None = None  # when the real door said so, whether or not the daemon heard
    ended: float | None = None
    status: int | None = None  # of the reply, if one was sent
    sink: str = ""


@dataclass
class Fault:
    name: str
    began: float
    recovered: float | None = None  # when all that was produced before it had been settled
    exit_codes: tuple[int, ...] = ()  # with which it may end the daemon
    interruptions: int = 1  # how many times it may cost a repeat of what is in flight
    loses_acks: bool = False  # it breaks the broker's connection, with any ACKs that are on their way
    broker_synced: float | None = None  # for a broker's crash: when its store was last known to be on disk
    interruptions_at: dict[str, int] = field(default_factory=dict)  # by sink, where there are several


@dataclass(frozen=True)
class JournalEvent:
    name: str
    correlation: str
    status: int | None = None
    sink: str | None = None


@dataclass(frozen=True)
class Report:
    """Something that the product told its operator, beside what would have been true."""

    time: float
    subject: str
    told: object
    true: object


@dataclass
class SinkFacts:
    """One of several sinks."""

    in_flight: int
    buffered: bool = False
    parked: set[bytes] = field(default_factory=set)
    stored: set[str] | None = None
    timeout: float = math.inf  # after which the daemon no longer hears an answer


@dataclass
class Evidence:
    in_flight: int
    stable_identity: bool
    prefetched: int = 0  # beyond those in flight, under order_by or with several sinks
    produced: list[Produced] = field(default_factory=list)
    posts: list[Post] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    exits: list[tuple[float, int]] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)
    disk_shortages: list[tuple[float, float]] = field(default_factory=list)  # each from when, and until when
    settled: dict[bytes, float] = field(default_factory=dict)  # the first ACK, or the file's absence
    withdrawn: set[bytes] = field(default_factory=set)  # replaced, grown or removed by the producer
    parked: set[bytes] = field(default_factory=set)  # for an operator to replay or remove
    removed: dict[bytes, float] = field(default_factory=dict)  # by an operator, at the broker or once parked
    corrections: dict[bytes, bytes] = field(default_factory=dict)  # each replayed body, and its original
    dead_letters: set[bytes] = field(default_factory=set)  # dropped by the broker at its delivery limit
    sinks: dict[str, SinkFacts] = field(default_factory=dict)  # empty for a sole sink
    parts: dict[bytes, dict[bytes, str]] = field(default_factory=dict)  # by parent: how each identity ends
    parents: dict[bytes, bytes] = field(default_factory=dict)  # by part
    # Only in one sink's view:
    buffered: bool = False
    timeout: float = math.inf
    unwritten: int = 0  # acceptances that a crash may forget, beside those in flight
    finished: dict[bytes, float] = field(default_factory=dict)  # when the sinks had all of its parent
    # Taken when the run is over:
    stored: set[str] | None = None  # the SHA-256 of each body in the door's store
    journal: set[JournalEvent] | None = None  # the daemon's events in the door's journal
    left: list[bytes] = field(default_factory=list)  # at a source that should be empty
    archive: set[bytes] | None = None  # the files that were kept or moved

    def note_parts(self, parent: bytes, parts: dict[bytes, str]) -> None:
        self.parts[parent] = parts
        self.parents.update(dict.fromkeys(parts, parent))

    def parts_of(self, body: bytes) -> dict[bytes, str]:
        """A message that goes whole is its own one part."""
        return self.parts.get(body) or {body: ""}

    def parent_of(self, body: bytes) -> bytes:
        return self.parents.get(body, body)
