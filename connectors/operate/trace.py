"""`doorstep trace`: what happened to one message."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from connectors.contract import SettingError, printable
from connectors.operate.acting import state_of
from connectors.operate.courses import Course, Courses, Fate, Matches, identities_in, without_seq
from connectors.operate.inspection import inspect
from connectors.operate.status import DEADLINE
from connectors.runtime import last_run
from connectors.runtime.control import NoAnswerError, ask
from connectors.runtime.database import state_errors
from connectors.runtime.durable_journal import DamagedBookmarkError, read_bookmark
from connectors.runtime.errors import ExitError
from connectors.runtime.fanout.ledger import saved_progress
from connectors.runtime.history import History
from connectors.runtime.history_lines import Entry
from connectors.runtime.settings import load_settings
from connectors.runtime.sink_settings import ConfiguredSink
from connectors.runtime.state import StateDirectory
from connectors.runtime.store import ALL_SINKS, Kind, Record, Store
from gateway_client import wire_identity
from gateway_client.config import ConfigError

_FINAL_EVENTS = frozenset({"delivered", "parked", "dropped", "set_aside", "unmatched", "split"})
_PAGE = 1000


@dataclass(frozen=True)
class Trace:
    events: list[dict[str, Any]]
    now: list[str]
    """Where it is at this moment, as far as the state and the source can tell."""
    warnings: list[str] = field(default_factory=list)
    """What is damaged in the state, and why no daemon runs if the last one did not stop cleanly."""
    courses: list[Course] = field(default_factory=list)
    """Only where there are several sinks, or parts."""

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value or key != "courses"}

    def messages(self) -> list[tuple[str, str, list[dict[str, Any]], Course | None]]:
        """Each one's identity, correlation, events and course. A parent's events may all be gone."""
        timelines, courses = self.timelines(), {course.correlation: course for course in self.courses}
        gone = [course for course in self.courses if course.correlation not in timelines]
        return [
            *((course.identity, course.correlation, [], course) for course in gone),
            *((events[0]["identity"], key, events, courses.get(key)) for key, events in timelines.items()),
        ]

    def timelines(self) -> dict[str, list[dict[str, Any]]]:
        """The events of each correlation. A name may have stood for several messages."""
        grouped: dict[str, list[dict[str, Any]]] = {}
        for event in self.events:
            grouped.setdefault(event["correlation"], []).append(event)
        return grouped


async def trace(config: Path | None, wanted: str) -> Trace:
    """`wanted` is an identity, a correlation, an entity's id, or a file's name or path."""
    state, name = state_of(config), os.path.basename(wanted)
    at_source = await _whereabouts(config, state, dict.fromkeys((name, wanted)))
    exact = {wanted, wanted.lower(), wire_identity(wanted)}
    forms = "|".join(map(re.escape, {wire_identity(name), printable(name)}))
    by_name = re.compile(rf"/({forms}):-?\d+:\d+(:[^:/]+)?$|^\w+:{re.escape(wire_identity(wanted))}@\w+$")

    def matches(correlation: str, *identities: str) -> bool:
        return correlation in exact or any(text in exact or by_name.search(text) for text in identities)

    clues = {*exact, wire_identity(name), printable(name)}
    history, courses, sinks = History(state.path), Courses(matches), _routed_sinks(config)
    with state_errors(state.path):
        # Any run with several sinks or parts leaves this file.
        if is_routed := bool(sinks) or state.progress.exists():
            courses = _courses(state, matches, clues)

        def is_listed(correlation: str, *identities: str) -> bool:
            return matches(correlation, *identities) and not courses.is_part(correlation)

        events = _events(history.entries(clues), is_listed)
        warnings = [*history.damage, *_bad_ending(state)]
    try:
        read_bookmark(state.path)
    except DamagedBookmarkError as error:
        warnings.append(str(error))
    now = []
    try:
        with closing(Store(state.parked, read_only=True)) as store:
            for record in store.of_kind(Kind.PARKED, Kind.COPY):
                if record.sink and record.kind is Kind.PARKED:
                    courses.add(record, record.sink, Fate.PARKED)
                if is_listed(record.correlation, wire_identity(record.identity), printable(record.identity)):
                    now.append(_describe(record))
        if is_routed:
            for sink, record in _buffered(state):
                courses.add(record, sink, Fate.BUFFERED)
            for progress in saved_progress(state.progress):
                courses.add_progress(progress)
    except ExitError as error:
        if not events:
            raise
        warnings.extend(error.lines)
    found = courses.finished(sinks) if is_routed else []
    if at_source:
        # A source calls delivered what it has settled, which may be parked, or still in a buffer.
        words = re.sub("^delivered", "settled", at_source) if sinks or found else at_source
        now.append(printable(f"{name}: {words}"))
    return Trace(events, now, list(map(printable, warnings)), found)


def _courses(state: StateDirectory, matches: Matches, clues: set[str]) -> Courses:
    """A part's events name its parent by identity or by correlation, and the clues may hold only one."""
    courses = Courses(matches)
    courses.read(History(state.path).entries(clues))
    if more := courses.names_of_parents() - clues:
        courses = Courses(matches)
        courses.read(History(state.path).entries(clues | more))
    return courses


def _routed_sinks(config: Path | None) -> Sequence[ConfiguredSink]:
    """None for one sink and no parts, or if the config cannot be loaded."""
    with suppress(ConfigError, SettingError, OSError):
        if (settings := load_settings(config)).is_routed:
            return settings.all_sinks
    return ()


def _buffered(state: StateDirectory) -> Iterator[tuple[str, Record]]:
    for sink in state.sinks_with_buffers():
        with closing(Store(state.buffer(sink), read_only=True)) as store:
            last = 0
            while page := store.after(last, _PAGE):
                yield from ((sink, record) for record in page)
                last = page[-1].id or 0


def _events(entries: Iterable[Entry], matches: Matches) -> list[Entry]:
    """Those of the matching messages, and each failure of the daemon that interrupted one of them."""
    events = []
    correlations: set[str] = set()
    unfinished: dict[tuple[str, str | None], str] = {}
    for entry in entries:
        if correlation := entry.get("correlation"):
            if correlation in correlations or matches(correlation, *identities_in(entry)):
                correlations.add(correlation)
                events.append(without_seq(entry))
                if sink := entry.get("sink"):
                    unfinished.pop((correlation, None), None)
                unfinished[correlation, sink] = entry["identity"]
                if entry["event"] in _FINAL_EVENTS:
                    del unfinished[correlation, sink]
        elif entry["event"] == "crashed" or entry.get("exit_code"):
            for correlation, identity in {key[0]: value for key, value in unfinished.items()}.items():
                about = {"correlation": correlation, "identity": identity, "detail": _ending(entry)}
                events.append(without_seq(entry | about))
        elif entry["event"] == "started":
            unfinished.clear()
    return events


def _ending(entry: Entry) -> str:
    code = f" (exit code {entry['exit_code']})" if "exit_code" in entry else ""
    return ": ".join(filter(None, (entry.get("cause", "") + code, entry.get("detail"))))


def _bad_ending(state: StateDirectory) -> list[str]:
    when, ending = last_run.how_it_ended(state.last_run)
    if when is None or ending == last_run.CLEAN or state.holder():
        return []
    return [f"The daemon is stopped: {ending.rstrip('.')}."]


def _describe(record: Record) -> str:
    whose = "" if record.sink in (None, ALL_SINKS) else f" for {record.sink},"
    if record.kind is Kind.PARKED:
        return f"parked{whose} under the id {record.id}: {printable(record.reason)}"
    return f"not yet accepted; its safety copy has the id {record.id}"


async def _whereabouts(config: Path | None, state: StateDirectory, names: Iterable[str]) -> str | None:
    """Of the first name that the source knows. The history is worth showing even when it cannot be asked."""
    with suppress(NoAnswerError, ExitError, ConfigError, SettingError, OSError):
        if state.holder():
            for name in names:
                if answer := await ask(state.socket, "whereabouts", DEADLINE, name=name):
                    return str(answer)
            return None
        async with inspect(load_settings(config)) as (connector, _):
            await connector.survey()
            return next(filter(None, map(connector.whereabouts, names)), None)
    return None
