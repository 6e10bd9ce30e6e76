"""One sender between a feed and the counting door."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from benchmarks.distance import Distance
from benchmarks.door import CountingDoor
from benchmarks.feeds import Feed, Files, Messages, Objects
from benchmarks.pace import AT_ONCE, Pace
from benchmarks.senders import Job
from benchmarks.tally import BODY_SIZE, BenchmarkError, Tally
from benchmarks.usage import Meter
from rig.brokers import BrokerMissingError, RabbitMQ, install_rabbitmq
from rig.daemon import Daemon
from rig.folders import ObjectStore, OpenSSH, SeaweedFS
from rig.process import tail
from rig.service import Service

FILE_CASES = {"files-keep": "keep", "files-delete": "delete"}
TMPFS = "files-tmpfs"
"""Deleted files in memory, so that no disk sets the pace. The sender's state and log stay on disk."""
CASES = [*FILE_CASES, TMPFS, "rabbitmq"]
ROUND_TRIP = 0.02
"""What "-far" adds to a server's case."""
_SERVERS: dict[str, type[OpenSSH | SeaweedFS]] = {"sftp": OpenSSH, "s3": SeaweedFS}
_PATIENCE = 180.0  # A million files are listed before the first is sent.
_POLL_INTERVAL = 0.05

F = TypeVar("F", bound=Feed)
S = TypeVar("S", bound=Service)


@dataclass(frozen=True)
class Trial(Generic[F, S]):
    feed: F
    door: CountingDoor
    sender: S
    in_flight: int | str
    meter: Meter = field(default_factory=Meter)

    def wait_for(self, count: int) -> Tally:
        """Wait until the door has taken that many bodies, for as long as they keep coming."""
        began = time.monotonic()
        while True:
            exited = self.meter.exited  # As of before the tally, so that its last requests still count.
            tally = self.door.tally()
            self.meter.read(self.sender.pid)
            if tally.arrived + tally.altered >= count:
                return tally
            if exited or time.monotonic() - max(began, tally.last_at) > _PATIENCE:
                raise self._failure(f"delivery ended at {tally.arrived} of {count}")
            time.sleep(_POLL_INTERVAL)

    def wait_until_empty(self) -> float:
        """When the source became so. A sender may accept a message long before it settles it."""
        give_up_at = time.monotonic() + _PATIENCE
        while True:
            exited = self.meter.exited
            emptied_at = self.feed.emptied_at()
            self.meter.read(self.sender.pid)
            if emptied_at is not None:
                return emptied_at
            if exited or time.monotonic() > give_up_at:
                raise self._failure(f"{self.feed.unsettled()} accepted messages are still at the source")
            time.sleep(_POLL_INTERVAL)

    def finish(self, count: int) -> Tally:
        """Stop the sender, and check its work. Only Doorstep promises an order and a journal."""
        if code := self.sender.stop():
            raise self._failure(f"the sender exited with {code}")
        tally = self.door.tally()
        ours = isinstance(self.sender, Daemon)
        tally.verify(count, ordered=ours and self.in_flight == 1, journaled=ours)
        if left := self.feed.unsettled():
            raise self._failure(f"{left} accepted messages are still at the source")
        return tally

    def _failure(self, what: str) -> BenchmarkError:
        return BenchmarkError(f"{what}. Its log ends:\n{tail(self.sender.log_file, lines=10)}")


@contextmanager
def feeds(case: str) -> Iterator[Callable[[Path], Feed]]:
    """Gives the maker of this case's feeds. A broker runs only while its own case does."""
    if case in FILE_CASES:
        yield lambda folder: Files(folder / "inbox", FILE_CASES[case])
    elif case == TMPFS:
        with _scratch("/dev/shm") as memory:
            yield lambda folder: Files(Path(memory, folder.name), "delete")
    elif kind := _SERVERS.get(case.removesuffix("-far")):
        if not kind.is_installed():
            raise BenchmarkError(f"{kind.__name__} is not installed")
        with _scratch() as folder, kind(Path(folder)) as server, ExitStack() as relay:
            port = server.port
            if case.endswith("-far"):
                port = relay.enter_context(Distance(Path(folder), port, ROUND_TRIP)).port
            if isinstance(store := server, ObjectStore):
                yield lambda _: Objects(store, port)
            else:
                yield lambda folder: Files(folder / "inbox", "delete", server.source() | {"port": port})
    else:
        install_rabbitmq()
        with _scratch() as folder, RabbitMQ(Path(folder)) as broker:
            yield lambda _: Messages(broker)


@contextmanager
def trial(
    make_feed: Callable[[Path], F],
    make_sender: Callable[[Job], S],
    count: int,
    in_flight: int | str,
    size: int = BODY_SIZE,
    pace: Pace = AT_ONCE,
    *,
    tls: bool = False,
) -> Iterator[Trial[F, S]]:
    """The door is listening, the feed is empty, and the sender is not yet started."""
    with _scratch() as name, CountingDoor(Path(name), count, size, pace, tls=tls) as door:
        feed = make_feed(door.folder)
        with closing(make_sender(Job(door.folder, feed.source, door.url, in_flight, door.ca_file))) as sender:
            yield Trial(feed, door, sender, in_flight)


def _scratch(parent: str | None = None) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="doorstep-benchmark-", dir=parent)


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("give a whole number above zero")
    return int(text)


@contextmanager
def plain_failures() -> Iterator[None]:
    try:
        yield
    except (BenchmarkError, BrokerMissingError) as error:
        sys.exit(f"FAILED: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
