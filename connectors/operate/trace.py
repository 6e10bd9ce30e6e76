"""`doorstep trace`: what happened to one message."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from connectors.contract import SettingError, printable
from connectors.operate.acting import state_of
from connectors.operate.inspection import inspect
from connectors.operate.status import DEADLINE
from connectors.runtime import last_run
from connectors.runtime.control import NoAnswerError, ask
from connectors.runtime.database import state_errors
from connectors.runtime.durable_journal import DamagedBookmarkError, read_bookmark
from connectors.runtime.errors import ExitError
from connectors.runtime.history import History
from connectors.runtime.history_lines import Entry
from connectors.runtime.settings import load_settings
from connectors.runtime.state import StateDirectory
from connectors.runtime.store import Kind, Record, Store
from gateway_client import wire_identity
from gateway_client.config import ConfigError

_FINAL_EVENTS = frozenset({"delivered", "parked", "dropped", "set_aside"})


@dataclass(frozen=True)
class Trace:
    events: list[dict[str, Any]]
    now: list[str]
    """Where it is at this moment, as far as the state and the source can tell."""
    warnings: list[str] = field(default_factory=list)
    """What is damaged in the state, and why no daemon runs if the last one did not stop cleanly."""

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

    history = History(state.path)
    with state_errors(state.path):
        events = _events(history.entries(), matches)
        warnings = [*history.damage, *_bad_ending(state)]
    try:
        read_bookmark(state.path)
    except DamagedBookmarkError as error:
        warnings.append(str(error))
    now = []
    try:
        with closing(Store(state.parked, read_only=True)) as store:
            for record in store.of_kind(Kind.PARKED, Kind.COPY):
                if matches(record.correlation, wire_identity(record.identity), printable(record.identity)):
                    now.append(_describe(record))
    except ExitError as error:
        if not events:
            raise
        warnings.extend(error.lines)
    if at_source:
        now.append(printable(f"{name}: {at_source}"))
    return Trace(events, now, list(map(printable, warnings)))


def _events(entries: Iterable[Entry], matches: Callable[..., bool]) -> list[Entry]:
    """Those of the matching messages, and each failure of the daemon that interrupted one of them."""
    events = []
    correlations: set[str] = set()
    unfinished: dict[str, str] = {}
    for entry in entries:
        if correlation := entry.get("correlation"):
            # A hashed identity stands in full in the detail of `picked_up`.
            full = entry.get("detail", "") if entry["event"] == "picked_up" else ""
            if correlation in correlations or matches(correlation, entry["identity"], full):
                correlations.add(correlation)
                events.append(_without_seq(entry))
                unfinished[correlation] = entry["identity"]
                if entry["event"] in _FINAL_EVENTS:
                    del unfinished[correlation]
        elif entry["event"] == "crashed" or entry.get("exit_code"):
            for correlation, identity in unfinished.items():
                about = {"correlation": correlation, "identity": identity, "detail": _ending(entry)}
                events.append(_without_seq(entry | about))
        elif entry["event"] == "started":
            unfinished.clear()
    return events


def _without_seq(entry: Entry) -> Entry:
    return {name: value for name, value in entry.items() if name != "seq"}


def _ending(entry: Entry) -> str:
    code = f" (exit code {entry['exit_code']})" if "exit_code" in entry else ""
    return ": ".join(filter(None, (entry.get("cause", "") + code, entry.get("detail"))))


def _bad_ending(state: StateDirectory) -> list[str]:
    when, ending = last_run.how_it_ended(state.last_run)
    if when is None or ending == last_run.CLEAN or state.holder():
        return []
    return [f"The daemon is stopped: {ending.rstrip('.')}."]


def _describe(record: Record) -> str:
    if record.kind is Kind.PARKED:
        return f"parked under the id {record.id}: {printable(record.reason)}"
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
