"""Keeps the latest status of every connector in a folder, and its recent past. Asking costs nothing."""

import asyncio
import os
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from connectors.contract import printable
from connectors.operate import fleet
from connectors.operate.aside import in_thread, within
from connectors.operate.draft import SINKS
from connectors.operate.status import DEADLINE, Health, health, status
from connectors.runtime.errors import ExitError, explained_errors
from connectors.runtime.settings import Location, locate
from connectors.runtime.snapshot import Snapshot, State
from gateway_client.config import ConfigError, read_toml

INTERVAL = 2.0
SAMPLE_INTERVAL = 10.0
"""Also how often it reads while nobody looks."""
SAMPLES = 360
SURVEY_INTERVAL = 60.0

_ATTENTION = 30.0
_READERS = 4
_PATIENCE = 0.1
"""How long a read keeps its turn. One that takes longer goes on beside the next."""


class Sample(NamedTuple):
    time: float
    delivered: int
    backlog: int | None


@dataclass(frozen=True, slots=True)
class Point:
    time: float
    per_minute: float
    backlog: int | None


@dataclass(frozen=True)
class Listing:
    """What a config says of itself, without its source being loaded."""

    config: Path
    version: tuple[int, ...]
    location: Location | None = None
    source_type: str = ""
    sink: str = ""
    trouble: str = ""
    is_local_door: bool = False


@dataclass(eq=False)
class Watched:
    name: str
    listing: Listing
    clash: str = ""
    snapshot: Snapshot | None = None
    failure: str = ""
    samples: deque[Sample] = field(default_factory=lambda: deque(maxlen=SAMPLES))
    reading: "asyncio.Task[None] | None" = None
    surveyed_at: float | None = None
    _total: int = 0

    @property
    def config(self) -> Path:
        return self.listing.config

    @property
    def trouble(self) -> str:
        """Why it has no status."""
        return self.listing.trouble or self.clash or self.failure

    @property
    def health(self) -> Health:
        return Health.STUCK if self.trouble else health(self.snapshot) if self.snapshot else Health.FINE

    @property
    def why(self) -> str:
        """What an operator should know first, in one line."""
        now = self.snapshot
        if self.trouble or not now:
            return self.trouble
        if now.held and now.state is State.HELD:
            return f"{now.held.status or ''} {now.held.reply}".strip() or now.held.identity
        counts = {"parked": now.parked, "passed over": now.passed_over.count}
        return now.detail or ", ".join(f"{count} {what}" for what, count in counts.items() if count)

    @property
    def per_minute(self) -> float | None:
        """Deliveries, over the last minute or as much of it as was seen."""
        if self.trouble or len(self.samples) < 2:
            return None
        return _point(self.samples[max(0, len(self.samples) - 7)], self.samples[-1]).per_minute

    def history(self, most: int = SAMPLES) -> list[Point]:
        """Oldest first, thinned evenly to `most` points."""
        samples = list(self.samples)
        stride = max(1, -(-(len(samples) - 1) // most))
        return [_point(old, new) for old, new in pairwise(samples[::-stride][::-1])]

    def record(self, snapshot: Snapshot, now: float) -> None:
        """Samples hold a total that goes on through restarts, at which a daemon's own count begins anew."""
        before = self.snapshot.delivered if self.snapshot else snapshot.delivered
        if snapshot.state is State.NOT_RESPONDING:
            snapshot.delivered = before
        self._total += snapshot.delivered - (before if snapshot.delivered >= before else 0)
        self.snapshot, self.failure = snapshot, ""
        if not self.samples or now - self.samples[-1].time >= SAMPLE_INTERVAL:
            self.samples.append(Sample(now, self._total, snapshot.backlog))


class Watch:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.connectors: dict[str, Watched] = {}
        """By the name of the config. Only these are ever opened, whatever name is asked for."""
        self.trouble = ""
        self._listings: dict[Path, Listing] = {}
        self._listing = asyncio.Lock()
        self._turns = asyncio.Semaphore(_READERS)
        self._looked = asyncio.Event()
        self._looked_at = -_ATTENTION
        for model in (Snapshot, Location):
            model.model_rebuild()  # Several threads would otherwise each do it, at their first use.

    def worst_first(self) -> list[Watched]:
        """Among the stuck, one that was stopped comes last: that is often on purpose."""
        self._look()

        def rank(watched: Watched) -> tuple[int, bool, str]:
            is_stopped = bool(watched.snapshot and watched.snapshot.state is State.STOPPED)
            return -watched.health, is_stopped and not watched.trouble, watched.name.casefold()

        return sorted(self.connectors.values(), key=rank)

    async def find(self, name: str) -> Watched | None:
        self._look()
        if name not in self.connectors:
            await self.list()
        return self.connectors.get(name)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_surveying())
            while True:
                await self.read_all()
                await asyncio.sleep(INTERVAL)
                if not self._is_watched():
                    self._looked.clear()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._looked.wait(), SAMPLE_INTERVAL - INTERVAL)

    async def read_all(self) -> None:
        """Does not wait for the slow: they report when they can, and are not asked again until then."""
        await self.list()

        async def take_turn(watched: Watched) -> None:
            async with self._turns:
                await asyncio.wait([self._start(watched)], timeout=_PATIENCE)

        await asyncio.gather(*(take_turn(each) for each in self.connectors.values() if not each.reading))

    async def refresh(self, watched: Watched, patience: float = 1.0) -> None:
        """For one that is looked at, or was just acted on."""
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                if watched.reading:  # It may have begun before the act.
                    await asyncio.wait([watched.reading])
                await asyncio.wait([self._start(watched, survey=True)])

    async def list(self) -> None:
        async with self._listing:
            try:
                with explained_errors(self.folder):
                    listings, clashes = await within(4 * DEADLINE, self._changes)
            except ExitError as error:
                self.trouble = printable(str(error))
                return
            self.trouble, self._listings = "", listings
            if clashes is not None:
                self._adopt(clashes)

    def _changes(self) -> tuple[dict[Path, Listing], dict[Path, str] | None]:
        listings = {path: _listed(path, self._listings.get(path)) for path in fleet.in_folder(self.folder)}
        if listings == self._listings:
            return listings, None
        states = {path: each.location.state_path for path, each in listings.items() if each.location}
        return listings, {path: clash.at(path) for path, clash in fleet.clashes_among(states).items()}

    def _adopt(self, clashes: dict[Path, str]) -> None:
        connectors = {}
        for config, listing in self._listings.items():
            if not listing.is_local_door:
                name = name_of(config)
                watched = connectors[name] = self.connectors.get(name) or Watched(name, listing)
                if watched.listing != listing:
                    watched.listing, watched.surveyed_at = listing, None
                watched.clash = printable(clashes.get(config, ""))
        self.connectors = connectors

    async def _keep_surveying(self) -> None:
        """A stopped connector's backlog is counted at its source, so that is done seldom, and in turn."""
        while True:
            for watched in list(self.connectors.values()):
                is_stopped = watched.snapshot and watched.snapshot.state is State.STOPPED
                is_due = (
                    watched.surveyed_at is None or time.monotonic() - watched.surveyed_at > SURVEY_INTERVAL
                )
                if is_stopped and is_due and self._is_watched() and not watched.reading:
                    await asyncio.wait([self._start(watched, survey=True)], timeout=DEADLINE)
            await asyncio.sleep(INTERVAL / 2)

    def _start(self, watched: Watched, *, survey: bool = False) -> "asyncio.Task[None]":
        watched.reading = watched.reading or asyncio.create_task(self._read(watched, survey))
        return watched.reading

    async def _read(self, watched: Watched, survey: bool) -> None:
        config, location = watched.config, watched.listing.location
        try:
            if not location or watched.clash:
                watched.snapshot = None
                return
            reading = in_thread(lambda: status(config, location, survey=survey))
            await asyncio.wait([reading], timeout=2 * DEADLINE)
            if not reading.done():
                watched.failure = "Its state directory or its source does not answer. Look for a hung mount."
            with explained_errors(config):
                snapshot = await reading
            if survey:
                watched.surveyed_at = time.monotonic()
            elif watched.snapshot and _is_same_stop(watched.snapshot, snapshot):
                snapshot = watched.snapshot
            else:
                watched.surveyed_at = None
            watched.record(snapshot, time.time())
        except ExitError as error:
            watched.failure = printable(" ".join(error.lines))
        except Exception as error:  # A plugin's, whose words might hold a secret.
            watched.failure = f"Reading its status raised {type(error).__name__}. See `doorstep status`."
        finally:
            watched.reading = None

    def _look(self) -> None:
        self._looked_at = time.monotonic()
        self._looked.set()

    def _is_watched(self) -> bool:
        return time.monotonic() - self._looked_at < _ATTENTION


def _point(old: Sample, new: Sample) -> Point:
    return Point(new.time, 60 * (new.delivered - old.delivered) / (new.time - old.time), new.backlog)


def name_of(config: Path) -> str:
    return printable(config.name.removesuffix(".toml"))


def _is_same_stop(old: Snapshot, new: Snapshot) -> bool:
    same = all(getattr(old, name) == getattr(new, name) for name in ("state", "since", "parked"))
    return same and new.state is State.STOPPED


def _listed(config: Path, known: Listing | None) -> Listing:
    version: tuple[int, ...] = ()
    with suppress(OSError):
        stat = os.stat(config)
        version = (stat.st_ino, stat.st_ctime_ns, stat.st_size)
    if known and known.version == version:
        return known
    if fleet.is_local_door(config):
        return Listing(config, version, is_local_door=True)
    try:
        tables, location = read_toml(config), locate(config)
    except ConfigError as error:
        return Listing(config, version, trouble=printable(" ".join(str(error).splitlines())))
    source = tables.get("source")
    source_type = source.get("type") if isinstance(source, dict) else None
    sink = next((sink for sink in SINKS if sink in tables), "")
    return Listing(config, version, location, source_type if isinstance(source_type, str) else "", sink)
