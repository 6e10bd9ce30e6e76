"""One daemon between a feed and the counting door."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.door import CountingDoor
from benchmarks.feeds import Feed, Files, Messages
from benchmarks.tally import BenchmarkError, Tally
from rig.brokers import BrokerMissingError, RabbitMQ, install_rabbitmq
from rig.daemon import Daemon
from rig.process import tail

FILE_CASES = {"files-keep": "keep", "files-delete": "delete"}
CASES = [*FILE_CASES, "rabbitmq"]
# An installed daemon has its bytecode. Compiling at each start would count toward the peak memory.
_AS_INSTALLED = {"PYTHONDONTWRITEBYTECODE": ""}
_PATIENCE = 60.0
_POLL_INTERVAL = 0.1


@dataclass(frozen=True)
class Trial:
    feed: Feed
    door: CountingDoor
    daemon: Daemon

    def wait_for(self, count: int) -> None:
        """Wait until the door has taken that many bodies, for as long as they keep coming."""
        began = time.monotonic()
        while (tally := self.door.tally()).arrived + tally.altered < count:
            if not self.daemon.running or time.monotonic() - max(began, tally.last_at) > _PATIENCE:
                raise self._failure(f"delivery ended at {tally.arrived} of {count}")
            time.sleep(_POLL_INTERVAL)

    def finish(self, count: int) -> Tally:
        """Stop the daemon, and check its work."""
        if code := self.daemon.stop():
            raise self._failure(f"the daemon exited with {code}")
        tally = self.door.tally()
        tally.verify(count, ordered=self.daemon.config["delivery"]["in_flight"] == 1)
        if left := self.feed.unsettled():
            raise self._failure(f"{left} accepted messages are still at the source")
        return tally

    def _failure(self, what: str) -> BenchmarkError:
        return BenchmarkError(f"{what}. Its log ends:\n{tail(self.daemon.log_file, lines=10)}")


@contextmanager
def feeds(case: str) -> Iterator[Callable[[Path], Feed]]:
    """Gives the maker of this case's feeds. A broker runs only while its own case does."""
    if case in FILE_CASES:
        yield lambda folder: Files(folder / "inbox", FILE_CASES[case])
    else:
        install_rabbitmq()
        with _scratch() as folder, RabbitMQ(Path(folder)) as broker:
            yield lambda _: Messages(broker)


@contextmanager
def trial(make_feed: Callable[[Path], Feed], count: int, in_flight: int) -> Iterator[Trial]:
    """The door is listening, and the daemon is not yet started. It logs to a file, with the journal on."""
    with _scratch() as name, CountingDoor(Path(name), count) as door:
        feed = make_feed(door.folder)
        settings = {"url": door.url, "flow": "orders", "token": "benchmark-token"}
        daemon = Daemon(
            door.folder,
            source=feed.source,
            door=settings,
            delivery={"in_flight": in_flight},
            env=_AS_INSTALLED,
        )
        with closing(daemon):
            yield Trial(feed, door, daemon)


def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="doorstep-benchmark-")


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
