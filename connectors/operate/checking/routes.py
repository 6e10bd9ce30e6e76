"""Where one message would go, in the words of `--dry-run`."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from connectors.contract import Planned, Sink, Unknown
from connectors.operate.figures import counted
from connectors.runtime.fanout.matching import UNMATCHED, matches
from connectors.runtime.fanout.splitter import as_only_part
from connectors.runtime.settings import PART_PLACEHOLDERS, Settings
from connectors.runtime.settings.sinks import ConfiguredSink
from gateway_client import Message, TemplateError
from gateway_client.template import Values

_CORRELATION = "{correlation}"


class Route(NamedTuple):
    lines: list[str]
    goes: bool
    """Whether the message matches a sink, and would be sent to each that it matches."""


class Routes:
    def __init__(self, settings: Settings, sinks: Sequence[Sink]) -> None:
        self._settings = settings
        self._sinks = list(zip(settings.all_sinks, sinks, strict=True))
        self._is_routed = settings.is_routed

    def of(self, entry: Planned) -> Route:
        title = f"{entry.name} ({entry.size:,} bytes)"
        try:
            if entry.objection:
                raise TemplateError(entry.objection)
            if self._is_routed:
                return self._routed(title, entry)
            where = _where(self._sinks[0][1], entry.message, entry.size)
        except TemplateError as error:
            return Route([f"{title} would not be sent: {error}"], goes=False)
        return Route([f"{title} -> {where}; then {entry.afterwards}"], goes=True)

    def of_unknown(self, entry: Unknown) -> list[str]:
        """The lines for a message that only a run can produce. Unknown values show as placeholders."""
        known = Message("", b"", values=entry.values)
        unknown = {name for each, _ in self._sinks for name in each.when} - {"connector", *entry.values}
        places = []
        for label, sink in self._matching(known, unknown):
            gaps = {name: f"{{{name}}}" for name in sink.placeholders - {"connector", "flow"}}
            where = sink.describe(replace(known, values={**gaps, **entry.values}), "")
            places.append((label, where.replace("%7B", "{").replace("%7D", "}")))
        if not self._is_routed:
            return [f"{entry.name} -> {places[0][1]}"]
        if not places:
            return [f"{entry.name}: {UNMATCHED}"]
        how = f": a message would be {self._taking_apart()}" if self._settings.parts else ""
        return [f"{entry.name}{how}", *(f"  -> {label}: {where}" for label, where in places)]

    def _routed(self, title: str, entry: Planned) -> Route:
        parts, message = self._settings.parts, entry.message
        splits = bool(parts and parts.applies_to(message.filename, message.content_type))
        gaps = {name: f"{{{name}}}" for name in PART_PLACEHOLDERS if splits}
        if parts:
            message = replace(message, values={**message.values, **gaps}) if splits else as_only_part(message)
        lines, goes = [], True
        for label, sink in self._matching(message, {"correlation", *gaps}):
            try:
                where = _where(sink, message, 0 if splits else entry.size)
            except TemplateError as error:
                lines.append(f"  not to {label}: {error}")
                goes = False
                continue
            for name, gap in gaps.items():
                where = where.replace(f"%7B{name}%7D", gap)
            lines.append(f"  -> {label}: {where}")
        if not lines:
            is_dropped = self._settings.delivery.unmatched == "drop"
            fate = f"be settled unsent, and {entry.afterwards}" if is_dropped else "stay where it is"
            return Route([f"{title} would not be sent: {UNMATCHED}, so it would {fate}"], goes=False)
        how = f" would be {self._taking_apart()}" if splits else ""
        return Route([f"{title}{how}", *lines, *[f"  then {entry.afterwards}"] * goes], goes)

    def _matching(self, message: Message, unknown: Collection[str]) -> Iterator[tuple[str, Sink]]:
        lookup = Values(message, _CORRELATION, self._settings.name).of
        for configured, sink in self._sinks:
            if matches(configured.when, lookup, unknown):
                yield _label(configured, unknown), sink

    def _taking_apart(self) -> str:
        parts = self._settings.parts
        assert parts
        steps = ["unpacked if it is an archive" if parts.split else "unpacked"] * parts.unpack
        if parts.split:
            steps.append(f"split as {parts.split}, {counted(parts.batch, 'record')} a part")
        ceiling = min(sink.ceiling for _, sink in self._sinks)
        return f"taken apart ({', then '.join(steps)}); the ceiling of {ceiling:,} bytes applies to each part"


def _label(sink: ConfiguredSink, unknown: Collection[str]) -> str:
    """The sink's name, with those of its conditions that only a run can decide."""
    undecided = [f"{name} is {' or '.join(globs)}" for name, globs in sink.when.items() if name in unknown]
    return f"{sink.name}, if {' and '.join(undecided)}" if undecided else sink.name


def _where(sink: Sink, message: Message, size: int) -> str:
    """Describes where the sink would send the message. Raises `TemplateError` if it would not."""
    where = sink.describe(message, _CORRELATION)
    if size:
        own = sink.destination(message, _CORRELATION).ceiling
        if size > (ceiling := own.bytes if own else sink.ceiling):
            raise TemplateError(f"it is over the ceiling of {ceiling:,} bytes")
    return where
