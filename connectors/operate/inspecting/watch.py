"""Polls every connector in a folder in the background, so that a page has its status and trend at once."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from connectors.contract import printable
from connectors.operate import fleet
from connectors.operate.aside import in_thread, within
from connectors.operate.figures import progress_of
from connectors.operate.inspecting.listing import Listing, listing_of
from connectors.operate.inspecting.status import DEADLINE, Health, health, status
from connectors.operate.inspecting.trend import SAMPLE_INTERVAL, SAMPLES, Point, Trend
from connectors.operate.lineage import legible
from connectors.runtime.errors import ExitError, explained_errors
from connectors.runtime.settings import Location
from connectors.runtime.snapshot import Snapshot, State

INTERVAL = 2.0
"""Seconds between readings while a page is open. Otherwise there is one for each sample of the trend."""
SURVEY_INTERVAL = 60.0

_WATCHED_FOR = 30.0
_READERS = 4
_LONGEST_TURN = 0.1
"""Seconds for which a reading occupies a reader's turn. A slower one continues alongside the next."""


@dataclass(eq=False)
class Watched:
    name: str
    listing: Listing
    clash: str = ""
    snapshot: Snapshot | None = None
    failure: str = ""
    trend: Trend | None = None
    reading: "asyncio.Task[None] | None" = None
    surveyed_at: float | None = None

    @property
    def config(self) -> Path:
        return self.listing.config

    @property
    def trouble(self) -> str:
        """Why the connector has no status."""
        return self.listing.trouble or self.clash or self.failure

    @property
    def health(self) -> Health:
        if self.trouble:
            return Health.STUCK
        return health(self.snapshot) if self.snapshot else Health.WORTH_A_LOOK

    @property
    def why(self) -> str:
        """What an operator should know first, in one line."""
        now = self.snapshot
        if self.trouble or not now:
            return self.trouble
        if now.held and now.state is State.HELD:
            words = f"{now.held.status or ''} {now.held.reply}".strip() or legible(
                now.held.identity, now.held.full_identity
            )
            return f"{now.held.sink}: {words}" if now.held.sink else words
        counts = {"overdue": len(now.overdue), "parked": now.parked, "passed over": now.passed_over.count}
        counted = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
        is_at_rest = now.state in (State.IDLE, State.STANDBY)  # Its detail is then only a note.
        words = (counted or now.detail) if is_at_rest else (now.detail or counted)
        return words or (progress_of(now.splitting) if now.splitting else "")

    @property
    def per_minute(self) -> float | None:
        return self.trend.per_minute if self.trend and not self.trouble else None

    def history(self, most: int = SAMPLES) -> list[Point]:
        return self.trend.points(most) if self.trend else []

    def trend_of(self, sink: str) -> Trend:
        return (self.trend and self.trend.sinks.get(sink)) or Trend()

    @property
    def is_stopped(self) -> bool:
        return bool(self.snapshot and self.snapshot.state is State.STOPPED)


class Watch:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.connectors: dict[str, Watched] = {}
        """By the config's name. A name in a request is only looked up here, and never used as a path."""
        self.trouble = ""
        self._listings: dict[Path, Listing] = {}
        self._listing = asyncio.Lock()
        self._turns = asyncio.Semaphore(_READERS)
        self._looked = asyncio.Event()
        self._looked_at = -_WATCHED_FOR
        for model in (Snapshot, Location):
            model.model_rebuild()  # Build them now, or several threads would each do it at first use.

    def worst_first(self) -> list[Watched]:
        """The connectors by health. A stopped one comes last among the stuck, as that is often on purpose."""
        self._look()

        def rank(watched: Watched) -> tuple[int, bool, str]:
            return -watched.health, watched.is_stopped and not watched.trouble, watched.name.casefold()

        return sorted(self.connectors.values(), key=rank)

    async def find(self, name: str) -> Watched | None:
        self._look()
        if name not in self.connectors:
            await self.list()
        return self.connectors.get(name)

    async def run(self) -> None:
        """Keeps polling. Call `read_all` once first."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_surveying())
            while True:
                await asyncio.sleep(INTERVAL)
                if not self._is_watched():
                    self._looked.clear()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._looked.wait(), SAMPLE_INTERVAL - INTERVAL)
                await self.read_all()

    async def read_all(self) -> None:
        """Starts a reading of each connector. A slow one is not awaited, nor asked again meanwhile."""
        await self.list()

        async def take_turn(watched: Watched) -> None:
            async with self._turns:
                await asyncio.wait([self._start(watched)], timeout=_LONGEST_TURN)

        await asyncio.gather(*(take_turn(each) for each in self.connectors.values() if not each.reading))

    async def refresh(self, watched: Watched, patience: float = 1.0) -> None:
        """Reads one connector now, because it is being shown or was just acted on. Waits `patience` seconds
        at most.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                if watched.reading:  # That reading may predate the action.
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
        listings = {path: listing_of(path, self._listings.get(path)) for path in fleet.in_folder(self.folder)}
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
                if watched.listing.location != listing.location:  # Another state, so start a new trend.
                    watched = connectors[name] = Watched(name, listing)
                elif watched.listing != listing:
                    watched.listing, watched.surveyed_at = listing, None
                watched.clash = printable(clashes.get(config, ""))
        self.connectors = connectors

    async def _keep_surveying(self) -> None:
        """Counts stopped connectors' backlogs, rarely and in turn, since that means asking each source."""
        while True:
            for watched in list(self.connectors.values()):
                is_due = (
                    watched.surveyed_at is None or time.monotonic() - watched.surveyed_at > SURVEY_INTERVAL
                )
                if watched.is_stopped and is_due and self._is_watched() and not watched.reading:
                    await asyncio.wait([self._start(watched, survey=True)], timeout=DEADLINE)
            await asyncio.sleep(INTERVAL / 2)

    def _start(self, watched: Watched, *, survey: bool = False) -> "asyncio.Task[None]":
        watched.reading = watched.reading or asyncio.create_task(self._read(watched, survey))
        return watched.reading

    async def _read(self, watched: Watched, survey: bool) -> None:
        try:
            if watched.listing.location and not watched.clash:
                with explained_errors(watched.config):
                    await _update(watched, watched.listing.location, survey)
            else:
                watched.snapshot = None
        except ExitError as error:
            watched.failure = printable(" ".join(error.lines))
        except Exception as error:  # Only its type is shown: a plugin's text might hold a secret.
            watched.failure = f"Reading its status raised {type(error).__name__}. See `doorstep status`."
        finally:
            watched.reading = None

    def _look(self) -> None:
        self._looked_at = time.monotonic()
        self._looked.set()

    def _is_watched(self) -> bool:
        return time.monotonic() - self._looked_at < _WATCHED_FOR


async def _update(watched: Watched, location: Location, survey: bool) -> None:
    async def read() -> tuple[Trend, Snapshot]:
        trend = watched.trend or Trend.recalled(location.state_path, time.time())
        return trend, await status(watched.config, location, survey=survey)

    reading = in_thread(read)
    if survey:
        watched.surveyed_at = time.monotonic()
    await asyncio.wait([reading], timeout=2 * DEADLINE)
    if not reading.done():
        watched.failure = "Its state directory or its source does not answer. Look for a hung mount."
    # Keep waiting for the same reading, so that threads do not pile up behind a hung one.
    watched.trend, snapshot = await reading
    if survey:
        watched.snapshot, watched.failure = snapshot, ""
    elif watched.snapshot and _is_same_stop(watched.snapshot, snapshot):
        snapshot = watched.snapshot  # Keep the result of the last survey.
    else:
        watched.snapshot, watched.failure, watched.surveyed_at = snapshot, "", None
    watched.trend.add(snapshot, time.time())


def name_of(config: Path) -> str:
    return printable(config.name.removesuffix(".toml"))


def _is_same_stop(old: Snapshot, new: Snapshot) -> bool:
    same = all(getattr(old, name) == getattr(new, name) for name in ("state", "since", "parked", "paused"))
    return same and new.state is State.STOPPED
