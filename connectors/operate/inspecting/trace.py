"""`doorstep trace`: what happened to one message."""

import glob as globbing
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from connectors.contract import SettingError, printable
from connectors.folders import FolderSettings
from connectors.operate import each
from connectors.operate.inspecting.courses import Course, Courses, Fate, Matches, identities_in, without_seq
from connectors.operate.inspecting.lookup import Lookup
from connectors.operate.inspecting.status import DEADLINE
from connectors.operate.inspection import inspect, settings_to_inspect
from connectors.operate.lineage import legible
from connectors.operate.storage import to_read
from connectors.runtime import last_run
from connectors.runtime.control import NoAnswerError, ask
from connectors.runtime.database import state_errors
from connectors.runtime.durable_journal import DamagedBookmarkError, read_bookmark
from connectors.runtime.errors import ExitError
from connectors.runtime.history.lines import Entry
from connectors.runtime.history.names import Glob, is_glob, name_of
from connectors.runtime.settings import Settings, locate
from connectors.runtime.settings.sinks import ConfiguredSink
from connectors.runtime.state import StateDirectory
from connectors.runtime.storage import Storage
from connectors.runtime.store import ALL_SINKS, Kind, Record
from gateway_client import wire_identity
from gateway_client.config import ConfigError

_FINAL_EVENTS = frozenset({"delivered", "parked", "dropped", "set_aside", "unmatched", "split"})
_FATES = {"delivered": "delivered", "parked": "parked", "dropped": "dropped without being delivered"}
_NOT_PASSED_ON = {"filtered": "filtered out by the flow", "duplicate": "a duplicate to the flow"}
_PAGE = 1000
MOST_MATCHES = 20
"""How many messages a glob shows."""


@dataclass(frozen=True)
class Trace:
    events: list[dict[str, Any]]
    now: list[str]
    """Where the message is now, as far as the state and the source can tell."""
    warnings: list[str] = field(default_factory=list)
    """What is damaged in the state, and why no daemon runs if the last one did not stop cleanly."""
    courses: list[Course] = field(default_factory=list)
    """Only where there are several sinks, or parts."""
    has_more: bool = False
    """Whether a glob matches older messages too."""

    @property
    def is_known(self) -> bool:
        return bool(self.events or self.now or self.courses)

    def as_json(self) -> dict[str, Any]:
        return {
            key: value for key, value in asdict(self).items() if value or key not in ("courses", "has_more")
        }

    def newest(self, most: int, has_more: bool) -> "Trace":
        older = {correlation for _, correlation, _, _ in self.messages()[:-most]}
        events = [event for event in self.events if event["correlation"] not in older]
        courses = [course for course in self.courses if course.correlation not in older]
        return replace(self, events=events, courses=courses, has_more=has_more or bool(older))

    def messages(self) -> list[tuple[str, str, list[dict[str, Any]], Course | None]]:
        """Each message's readable identity, correlation, events and course. The events may be gone."""
        timelines, courses = self.timelines(), {course.correlation: course for course in self.courses}
        gone = [course for course in self.courses if course.correlation not in timelines]
        return [
            *((legible(course.identity), course.correlation, [], course) for course in gone),
            *((_identity_in(events), key, events, courses.get(key)) for key, events in timelines.items()),
        ]

    def timelines(self) -> dict[str, list[dict[str, Any]]]:
        """The events of each correlation. A name may have stood for several messages."""
        grouped: dict[str, list[dict[str, Any]]] = {}
        for event in self.events:
            grouped.setdefault(event["correlation"], []).append(event)
        return grouped


async def trace(config: Path | None, wanted: str) -> Trace:
    """Traces by exact name, and only if that finds nothing treats `wanted` as a glob."""
    found = await by_name(config, wanted)
    return await by_glob(config, wanted) if is_glob(wanted) and not found.is_known else found


async def in_folder(folder: Path, wanted: str) -> each.Outcomes[Trace]:
    """Like `trace`, for a folder. An exact match in any connector rules out the glob for all."""
    found = await each.in_folder(folder, lambda config: by_name(config, wanted))
    if is_glob(wanted) and not any(result.is_known for result in found.results.values()):
        return await each.in_folder(folder, lambda config: by_glob(config, wanted))
    return found


async def by_name(config: Path | None, wanted: str) -> Trace:
    """`wanted` is an identity, a correlation, an entity's id, or a file's name or path."""
    location, settings = locate(config), _settings(config)
    name = _file_name(wanted, settings)
    at_source = await _whereabouts(
        settings, StateDirectory(location.state_path), dict.fromkeys((name, wanted))
    )
    exact = {wanted, wanted.lower(), wire_identity(wanted)}
    forms = "|".join(map(re.escape, {wire_identity(name), printable(name)}))
    named = re.compile(rf"/({forms}):-?\d+:\d+(:[^:/]+)?$|^\w+:{re.escape(wire_identity(wanted))}@\w+$")

    def matches(correlation: str, *identities: str) -> bool:
        return correlation in exact or any(text in exact or named.search(text) for text in identities)

    with to_read(location) as storage:
        last_step = os.path.basename(name)
        lookup = Lookup(storage, {*exact, wire_identity(last_step), printable(last_step)})
        found = _gather(storage, settings, matches, lookup)
    if at_source:
        words = _with_fate(at_source, "settled" if found.courses or _routed_sinks(settings) else _fate(found))
        found.now.append(printable(f"{name}: {words}"))
    elif _is_gone_from_folder(found, settings):
        found.now.append(printable(f"{name}: {_fate(found)}"))
    return found


def _is_gone_from_folder(found: Trace, settings: Settings | None) -> bool:
    """Whether a file that its folder no longer knows, as after a deletion, has met its end."""
    if not (settings and isinstance(settings.source, FolderSettings)) or found.now or found.courses:
        return False
    return bool(found.events) and found.events[-1]["event"] in ("delivered", "dropped")


def _file_name(wanted: str, settings: Settings | None) -> str:
    """Where subfolders are read, a file's name is its path below the folder: two may hold the same name."""
    if settings and isinstance(source := settings.source, FolderSettings) and source.recursive:
        for root in (source.root, source.location):
            wanted = wanted.removeprefix(f"{root}/")
        if not wanted.startswith(("/", "./", "../")):
            return wanted
    return os.path.basename(wanted)


async def by_glob(config: Path | None, wanted: str) -> Trace:
    """The newest messages that match. The source is not asked, since it knows only whole names."""
    with to_read(locate(config)) as storage:
        return _by_glob(storage, config, Glob(wanted))


def _by_glob(storage: Storage, config: Path | None, glob: Glob) -> Trace:
    names: set[str] = set()
    has_more = False
    with state_errors(storage.state.path):
        for name in chain(storage.history().names(glob), filter(glob.matches, _parked_names(storage))):
            if has_more := name not in names and len(names) == MOST_MATCHES:
                break
            names.add(name)

    def matches(_: str, *identities: str) -> bool:
        forms = (form for text in identities for form in (text, unquote(text, errors="surrogateescape")))
        return not names.isdisjoint(map(name_of, forms))

    steps = [name.rpartition("/")[2] for name in names]
    clues = {*map(wire_identity, steps), *map(printable, steps)}
    # Allow two files for each message, whose events may span a rotation.
    lookup = Lookup(storage, clues, most_files=2 * MOST_MATCHES + 2)
    found = _gather(storage, _settings(config) if names else None, matches, lookup, with_names=True)
    return found.newest(MOST_MATCHES, has_more)


async def alike(config: Path | None, wanted: str) -> Trace:
    """The newest messages that have this text anywhere in their name, ignoring case."""
    pattern = wanted if is_glob(wanted) else f"*{globbing.escape(wanted)}*"
    # Try both Unicode forms: macOS stores an accent as a separate character.
    for spelling in dict.fromkeys(unicodedata.normalize(form, pattern) for form in ("NFC", "NFD")):
        if (found := await by_glob(config, re.sub(r"\[.+?\]|\w", _in_any_case, spelling))).is_known:
            break
    return found


def _in_any_case(found: re.Match[str]) -> str:
    cases = found[0].lower() + found[0].upper()
    return f"[{cases}]" if len(cases) == len(set(cases)) == 2 else found[0]


def _identity_in(events: Sequence[Entry]) -> str:
    in_full = (text for event in events for text in identities_in(event)[1:])
    return legible(events[0]["identity"], next(in_full, None))


def _with_fate(at_source: str, fate: str) -> str:
    """Puts the real fate into a source's answer, since the source knows only that it settled the message."""
    if fate.startswith(("parked", "dropped")):
        at_source = re.sub("^last sent", "settled", at_source)
    return re.sub("^(settled|delivered( or skipped)?)", fate, at_source)


def _fate(found: Trace) -> str:
    """What became of the latest message that its source has settled."""
    for event in reversed(found.events):
        if event["event"] == "delivered" and event.get("detail") in _NOT_PASSED_ON:
            return f"delivered, but {_NOT_PASSED_ON[event['detail']]}"
        if event["event"] in _FATES:
            return _FATES[event["event"]]
    is_parked = any(line.startswith("parked") for line in found.now)
    return "parked" if is_parked else "dealt with before the local history begins"


def _gather(
    storage: Storage,
    settings: Settings | None,
    matches: Matches,
    lookup: Lookup,
    with_names: bool = False,
) -> Trace:
    state, courses, sinks = storage.state, Courses(matches), _routed_sinks(settings)
    with state_errors(state.path):
        # Any run with several sinks or parts leaves this file.
        if is_routed := bool(sinks) or state.progress.exists():
            courses = _courses(matches, lookup)

        def is_listed(correlation: str, *identities: str) -> bool:
            return matches(correlation, *identities) and not courses.is_part(correlation)

        events = _events(lookup, is_listed)
        warnings = [*lookup.damage, *_bad_ending(state)]
    try:
        read_bookmark(state.path)
    except DamagedBookmarkError as error:
        warnings.append(str(error))
    now = []
    try:
        for record in storage.store.of_kind(Kind.PARKED, Kind.COPY):
            if record.sink and record.kind is Kind.PARKED:
                courses.add(record, record.sink, Fate.PARKED)
            if is_listed(record.correlation, wire_identity(record.identity), printable(record.identity)):
                whose = f"{printable(name_of(record.identity))}: " if with_names else ""
                now.append(whose + _describe(record))
        if is_routed:
            for sink, record in _buffered(storage):
                courses.add(record, sink, Fate.BUFFERED)
            for progress in storage.saved_progress():
                courses.add_progress(progress)
    except ExitError as error:
        if not events:
            raise
        warnings.extend(error.lines)
    found = courses.finished(sinks) if is_routed else []
    return Trace(events, now, list(map(printable, warnings)), found)


def _courses(matches: Matches, lookup: Lookup) -> Courses:
    """Reads the courses. Parts name their parent by identity or correlation, so it may search twice."""
    courses = Courses(matches)
    courses.read(lookup)
    if more := courses.names_of_parents(lookup.clues) - lookup.clues:
        courses = Courses(matches)
        courses.read(lookup.widened(more))
    return courses


def _settings(config: Path | None) -> Settings | None:
    """The settings, or None if the config is invalid: the history is worth showing even then."""
    with suppress(ConfigError, SettingError, OSError):
        return settings_to_inspect(config)
    return None


def _routed_sinks(settings: Settings | None) -> Sequence[ConfiguredSink]:
    """The sinks, or nothing for a connector with one sink and no parts."""
    return settings.all_sinks if settings and settings.is_routed else ()


def _parked_names(storage: Storage) -> Iterator[str]:
    """The names of stored messages, newest first. A parked message may outlast its events."""
    with suppress(ExitError):
        for record in reversed(storage.store.of_kind(Kind.PARKED, Kind.COPY)):
            yield name_of(record.identity)


def _buffered(storage: Storage) -> Iterator[tuple[str, Record]]:
    for sink in storage.buffered():
        store, last = storage.buffer(sink), 0
        while page := store.after(last, _PAGE):
            yield from ((sink, record) for record in page)
            last = page[-1].id or 0


def _events(entries: Iterable[Entry], matches: Matches) -> list[Entry]:
    """The matching messages' events, and each failure of the daemon that interrupted one of them."""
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


async def _whereabouts(settings: Settings | None, state: StateDirectory, names: Iterable[str]) -> str | None:
    """Asks the source about the first of `names` that it knows. None if it cannot be asked."""
    with suppress(NoAnswerError, ExitError, ConfigError, SettingError, OSError):
        if state.holder() and not (settings and settings.cluster.is_used):
            for name in names:
                if answer := await ask(state.socket, "whereabouts", DEADLINE, name=name):
                    return str(answer)
        elif settings:
            async with inspect(settings) as (connector, _):
                await connector.survey()
                return next(filter(None, map(connector.whereabouts, names)), None)
    return None
