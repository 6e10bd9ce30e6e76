"""A message's course: how far it has got at each sink. Its parts are counted, not listed."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from connectors.contract import printable
from connectors.operate.figures import counted
from connectors.operate.lineage import possible_parents
from connectors.runtime.fanout.progress import Progress
from connectors.runtime.history.lines import Entry
from connectors.runtime.history.names import name_of
from connectors.runtime.settings.sinks import ConfiguredSink
from connectors.runtime.store import ALL_SINKS, Record
from gateway_client import wire_identity

Matches = Callable[..., bool]
"""Takes a correlation and any number of identities, and says whether they are the wanted message's."""

MOST_TROUBLES = 10
NO_SINK = "no sink"
"""Used as the sink's name for parts that match no sink."""


class Fate(StrEnum):
    DELIVERED = "delivered"
    BUFFERED = "waiting in its buffer"
    OPEN = "not yet accepted"
    PARKED = "parked"
    DROPPED = "dropped"


_AFTER_EVENT = {
    "delivered": Fate.DELIVERED,
    "parked": Fate.PARKED,
    "dropped": Fate.DROPPED,
    "unmatched": Fate.DROPPED,
}


@dataclass
class Course:
    identity: str
    correlation: str
    """Empty if the history no longer has it."""
    sinks: dict[str, dict[Fate, int]] = field(default_factory=dict)
    """For each sink, how many of its parts have met each fate. A message that goes whole counts as one."""
    is_split: bool = False
    parts: int | None = None
    """With `records`: the total, or the count before a fault. None until the parent has been read that far.
    """
    records: int | None = None
    malformed: bool = False
    parts_known: int = 0
    is_cut: bool = False
    """The message's first events have left the history, so parts may be missing from the counts."""
    records_done: dict[str, int] = field(default_factory=dict)
    """For each sink, from the saved progress of a parent that is not yet settled."""
    troubles: list[Entry] = field(default_factory=list)
    """The last event of each of the latest parts that a sink has not accepted."""

    def heading(self) -> str:
        """A sentence on how the message was split. Empty if it went whole."""
        if not self.is_split:
            return ""
        if self.parts is None:
            words = "It has not been taken apart to its end."
        else:
            made = f"{counted(self.parts, 'part')} with {counted(self.records or 0, 'record')}"
            before = f"It is malformed. Before the fault came {made}; those that went stay delivered."
            words = before if self.malformed else f"It was taken apart into {made}."
        if self.is_cut:
            known = counted(self.parts_known, "part")
            words += f" Its first events have left the history, so the counts cover only {known}."
        return words

    def by_sink(self) -> Iterator[tuple[str, str]]:
        for sink, fates in self.sinks.items():
            each = (
                f"{counted(count, 'part')} {fate}" if self.is_split else fate for fate, count in fates.items()
            )
            words = ", ".join(each) or "nothing is known to have gone there"
            if sink in self.records_done:
                words += f"; done with {counted(self.records_done[sink], 'record')}"
            yield sink, words


class Courses:
    """Builds courses from the history first, and then from the state, which knows the present better."""

    def __init__(self, matches: Matches) -> None:
        self._matches = matches
        self._courses: dict[str, Course] = {}
        """By correlation, or by identity where that is not known."""
        self._by_identity: dict[str, Course] = {}
        self._of_part: dict[str, Course] = {}
        self._in_full: dict[str, str] = {}
        """The full identity of each part that travels as a hash, by correlation."""
        self._fates: dict[str, dict[tuple[str, str], tuple[Fate, Entry | None]]] = {}
        """For each course's key: the fate of each (sink, correlation), with the event that shows it."""

    def read(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if not (correlation := entry.get("correlation")):
                continue
            identities = identities_in(entry)
            if course := self._parent(correlation, identities, entry.get("parent"), "sink" in entry):
                self._of_part[correlation] = course
                if len(identities) > 1:
                    self._in_full[correlation] = identities[1]
            elif correlation in self._courses or self._matches(correlation, *identities):
                course = self._course(correlation, identities)
                self._note_own(course, entry)
            else:
                continue
            fate = _AFTER_EVENT.get(entry["event"], Fate.OPEN)
            is_unwanted = correlation in self._of_part and fate in (Fate.PARKED, Fate.DROPPED)
            if sink := entry.get("sink", NO_SINK if is_unwanted else None):
                self._note(course, sink, correlation, fate, entry)

    def add(self, record: Record, sink: str, fate: Fate) -> None:
        """Adds a message that is parked, or in a buffer."""
        correlation = record.correlation
        identities = [wire_identity(record.identity), printable(record.identity)]
        if course := self._parent(correlation, identities, None, True):
            self._of_part[correlation] = course
        elif sink != ALL_SINKS and (correlation in self._courses or self._matches(correlation, *identities)):
            course = self._course(correlation, identities)
        else:
            return
        self._note(course, NO_SINK if sink == ALL_SINKS else sink, correlation, fate, None)

    def add_progress(self, progress: Progress) -> None:
        identities = [wire_identity(progress.identity), printable(progress.identity)]
        if progress.correlation in self._courses or self._matches(progress.correlation, *identities):
            course = self._course(progress.correlation, identities)
            if progress.batch:
                course.is_split = True
                course.records_done = {sink: progress.count(sink) for sink in progress.done}

    def finished(self, configured: Sequence[ConfiguredSink]) -> list[Course]:
        """The courses that have a sink or parts. Each lists all `configured` sinks, even unused ones."""
        known = Counter(_key(course) for course in self._of_part.values())
        for key, course in self._courses.items():
            fates = self._fates.get(key, {})
            course.parts_known = known[key]
            course.is_split |= bool(known[key])
            course.is_cut &= course.is_split and known[key] != course.parts
            course.sinks = {sink.name: {} for sink in configured}
            counts = Counter((sink, fate) for (sink, _), (fate, _) in fates.items())
            for sink in dict.fromkeys(sink for sink, _ in counts):
                course.sinks[sink] = {fate: counts[sink, fate] for fate in Fate if counts[sink, fate]}
            troubles = [
                without_seq(entry) for fate, entry in fates.values() if entry and fate is not Fate.DELIVERED
            ]
            course.troubles = troubles[-MOST_TROUBLES:] if course.is_split else []
            for entry in course.troubles:
                if entry["correlation"] in self._in_full:
                    entry["full_identity"] = self._in_full[entry["correlation"]]
        return [course for course in self._courses.values() if course.sinks or course.is_split]

    def names_of_parents(self, clues: Collection[str]) -> set[str]:
        """The identity and correlation of each message that may have parts which `clues` would not find."""
        parents = [*self._of_part.values()]
        parents += [each for key, each in self._courses.items() if each.is_split or key not in self._fates]
        parents = [each for each in parents if not _is_in_its_parts(each.identity, clues)]
        return {name for course in parents for name in (course.identity, course.correlation) if name}

    def is_part(self, correlation: str) -> bool:
        """Whether the correlation is that of a part of a wanted message."""
        return correlation in self._of_part

    def _parent(
        self, correlation: str, identities: Sequence[str], parent: str | None, is_routed: bool
    ) -> Course | None:
        """The course of the wanted message, if this is one of its parts."""
        if known := self._of_part.get(correlation):
            return known
        if parent in self._courses:
            return self._courses[parent]
        if not (parent or is_routed):
            return None
        candidates = [each for identity in identities for each in possible_parents(identity)]
        wanted = [each for each in candidates if self._matches("", each)]
        if parent:
            is_wanted = wanted or self._matches(parent)
            return self._course(parent, wanted or candidates[:1] or [""]) if is_wanted else None
        course = next(filter(None, map(self._by_identity.get, candidates)), None)
        return course or (self._course("", wanted) if wanted else None)

    def _course(self, correlation: str, identities: Sequence[str]) -> Course:
        if not (course := self._courses.get(correlation)):
            # A course may exist without a correlation, if its parts were read before any event that names it.
            course = self._by_identity.get(identities[0])
            if course and not course.correlation:
                del self._courses[course.identity]
                self._fates[correlation] = self._fates.pop(course.identity, {})
                course.correlation = correlation
            else:
                course = Course(identities[0], correlation, is_cut=True)
            self._courses[_key(course)] = course
        self._by_identity |= dict.fromkeys(filter(None, identities), course)
        return course

    def _note_own(self, course: Course, entry: Entry) -> None:
        if entry["event"] == "picked_up" and _key(course) not in self._fates:
            course.is_cut = False
        elif entry["event"] in ("split", "malformed"):
            course.is_split, course.malformed = True, entry["event"] == "malformed"
            course.parts, course.records = entry.get("parts"), entry.get("records")

    def _note(self, course: Course, sink: str, correlation: str, fate: Fate, entry: Entry | None) -> None:
        fates = self._fates.setdefault(_key(course), {})
        if sink != NO_SINK:
            fates.pop((NO_SINK, correlation), None)  # A replay has found it a sink.
        before, cause = fates.get((sink, correlation), (None, None))
        # A repeat does not undo that the sink has accepted the message.
        if not (before is Fate.DELIVERED and fate in (Fate.OPEN, Fate.BUFFERED)):
            fates[sink, correlation] = fate, entry or cause


def identities_in(entry: Entry) -> list[str]:
    """The entry's identity, and the full one too if a `picked_up` has that as its detail."""
    full = entry.get("detail") if entry["event"] == "picked_up" else None
    return [entry["identity"], full] if full else [entry["identity"]]


def without_seq(entry: Entry) -> Entry:
    return {name: value for name, value in entry.items() if name != "seq"}


def _is_in_its_parts(identity: str, clues: Collection[str]) -> bool:
    """Whether `clues` already find the parts. They do for an unescaped path, which starts each part's
    identity.
    """
    return "/" in identity and "%" not in identity and name_of(identity).rpartition("/")[2] in clues


def _key(course: Course) -> str:
    return course.correlation or course.identity
