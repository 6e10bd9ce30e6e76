"""What was seen from outside a daemon during one scenario. All times are from one monotonic clock."""

from dataclasses import dataclass, field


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
    began: float
    accepted: float | None = None  # when the real door said so, whether or not the daemon heard
    ended: float | None = None


@dataclass
class Fault:
    name: str
    began: float
    recovered: float | None = None  # when all that was produced before it had been settled
    exit_codes: tuple[int, ...] = ()  # with which it may end the daemon
    interruptions: int = 1  # how many times it may cost a repeat of what is in flight
    loses_acks: bool = False  # the broker's connection may be dead for a while before the daemon can tell
    broker_synced: float | None = None  # for a broker's crash: when its store was last known to be on disk


@dataclass
class Evidence:
    in_flight: int
    stable_identity: bool
    prefetched: int = 0  # beyond those in flight, under order_by
    produced: list[Produced] = field(default_factory=list)
    posts: list[Post] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    exits: list[tuple[float, int]] = field(default_factory=list)
    settled: dict[bytes, float] = field(default_factory=dict)  # the first ACK, or the file's absence
    withdrawn: set[bytes] = field(default_factory=set)  # replaced, grown or removed by the producer
    parked: set[bytes] = field(default_factory=set)  # refused until it was settled, and then replayed
    # Taken when the run is over:
    stored: set[str] | None = None  # the SHA-256 of each body in the door's store
    left: list[bytes] = field(default_factory=list)  # at a source that should be empty
    archive: set[bytes] | None = None  # the files that were kept or moved
