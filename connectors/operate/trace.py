"""`doorstep trace`: what happened to one message."""

import os
import re
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from connectors.contract import SettingError, printable
from connectors.operate.acting import state_of
from connectors.operate.inspection import inspect
from connectors.operate.status import DEADLINE
from connectors.runtime.control import NoAnswerError, ask
from connectors.runtime.database import state_errors
from connectors.runtime.errors import ExitError
from connectors.runtime.history import History
from connectors.runtime.settings import load_settings
from connectors.runtime.state import StateDirectory
from connectors.runtime.store import Kind, Record, Store
from gateway_client import wire_identity
from gateway_client.config import ConfigError


@dataclass(frozen=True)
class Trace:
    events: list[dict[str, Any]]
    now: list[str]
    """Where it is at this moment, as far as the state and the source can tell."""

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
    by_name = re.compile(rf"/({forms}):-?\d+:\d+$|^\w+:{re.escape(wire_identity(wanted))}@\w+$")

    def matches(correlation: str, *identities: str) -> bool:
        return correlation in exact or any(text in exact or by_name.search(text) for text in identities)

    events, correlations = [], set()
    with state_errors(state.path):
        for entry in History(state.path).entries():
            # A hashed identity stands in full in the detail of `picked_up`.
            full = entry.get("detail", "") if entry["event"] == "picked_up" else ""
            if entry["correlation"] in correlations or matches(entry["correlation"], entry["identity"], full):
                correlations.add(entry["correlation"])
                events.append(entry)
    with closing(Store(state.parked, read_only=True)) as store:
        now = [
            _describe(record)
            for record in store.of_kind(Kind.PARKED, Kind.COPY)
            if matches(record.correlation, wire_identity(record.identity), printable(record.identity))
        ]
    return Trace(events, [*now, printable(f"{name}: {at_source}")] if at_source else now)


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
