"""`doorstep status`."""

import asyncio
import json
import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated

import typer

from connectors.cli.check import Configs
from connectors.cli.exits import plain_errors
from connectors.cli.options import AsJson
from connectors.cli.output import table
from connectors.operate import fleet
from connectors.operate.figures import buffer_use, progress_of
from connectors.operate.inspecting import status as reading
from connectors.operate.times import age, local_time
from connectors.runtime.errors import ExitError, explained_errors
from connectors.runtime.snapshot import Held, Reasons, Snapshot, State

_WATCH_INTERVAL = 2.0
_CLEAR_SCREEN = "\033[H\033[2J"
_HEADER = ("NAME", "STATE", "FOR", "BACKLOG", "OLDEST", "DELIVERED", "PARKED", "LAST")
_SINK_HEADER = ("  SINK", "STATE", "WAITING", "DELIVERED", "PARKED", "BUFFER")
_REPLICA_HEADER = ("  REPLICA", "STATE", "UP", "HOLDS", "BACKLOG", "IN FLIGHT", "RELEASE", "HELD")


def status(
    configs: Configs = None,
    as_json: AsJson = False,
    watch: Annotated[bool, typer.Option("--watch", help="Show it again every two seconds.")] = False,
) -> None:
    """Show how connectors are doing. Exits 0 if fine, 1 if worth a look, 2 if stuck."""
    while True:
        with plain_errors():
            found = fleet.connectors_in(configs) if configs else [None]
        results = asyncio.run(_read_all(found))
        snapshots = [result for result in results if isinstance(result, Snapshot)]
        errors = [result for result in results if isinstance(result, ExitError)]
        if as_json:
            print(json.dumps([s.model_dump(mode="json") for s in snapshots], indent=None if watch else 2))
        elif snapshots:
            if watch and sys.stdout.isatty():
                print(_CLEAR_SCREEN, end="")
            print(_text(snapshots))
        sys.stdout.flush()
        if errors:
            # With --watch, one broken config does not stop the display of the others.
            with suppress(typer.Exit) if watch and snapshots else nullcontext(), plain_errors():
                raise ExitError(errors[0].code, *(line for error in errors for line in error.lines))
        if not watch:
            raise typer.Exit(max(map(reading.health, snapshots)))
        time.sleep(_WATCH_INTERVAL)


async def _read_all(configs: list[Path] | list[None]) -> list[Snapshot | ExitError]:
    clashes = fleet.state_clashes([config for config in configs if config])

    async def read(config: Path | None) -> Snapshot | ExitError:
        try:
            with explained_errors(config):
                if config in clashes:
                    raise clashes[config]  # Its state, and so its row, is another connector's.
                return await reading.status(config)
        except ExitError as error:
            return error

    return await asyncio.gather(*map(read, configs))


def _text(snapshots: list[Snapshot]) -> str:
    rows = [
        (
            s.name,
            s.state,
            age(s.since),
            "-" if s.backlog is None else s.backlog,
            age(s.oldest),
            "-" if s.state is State.DATABASE_UNAVAILABLE else s.totals.delivered or s.delivered,
            "-" if s.state is State.DATABASE_UNAVAILABLE else s.parked,
            age(s.totals.last_delivery),
        )
        for s in snapshots
    ]
    parts = [table(_HEADER, rows)]
    for snapshot in snapshots:
        details = table((), [(f"  {label}", words) for label, words in _details(snapshot)])
        if tables := "\n\n".join(filter(None, (_replicas(snapshot), _sinks(snapshot), details))):
            since = f" since {local_time(snapshot.since)}" if snapshot.since else ""
            parts.append(f"{snapshot.name}: {snapshot.state}{since}\n{tables}")
    return "\n\n".join(parts)


def _replicas(snapshot: Snapshot) -> str:
    rows = [
        (
            f"  {r.name}",
            r.state,
            age(r.since),
            r.holds,
            "-" if r.backlog is None else r.backlog,
            r.in_flight,
            r.release,
            r.held.identity if r.held else "-",
        )
        for r in snapshot.replicas
    ]
    return table(_REPLICA_HEADER, rows) if rows else ""


def _sinks(snapshot: Snapshot) -> str:
    totals = snapshot.totals.delivered_by_sink
    rows = [
        (f"  {s.name}", s.state, s.waiting, totals.get(s.name, s.delivered), s.parked, buffer_use(s))
        for s in snapshot.sinks
    ]
    return table(_SINK_HEADER, rows) if rows else ""


def _details(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    if snapshot.detail and snapshot.state is not State.OVERDUE:
        yield "note" if snapshot.state is State.IDLE else "why", snapshot.detail
    for sink in snapshot.sinks:
        if sink.detail and sink.detail not in snapshot.detail:
            yield "why", f"{sink.name}: {sink.detail}"
    for overdue in snapshot.overdue:
        yield "overdue", f"{overdue.name}: {overdue.missing} missing since {local_time(overdue.since)}"
    for held in reading.all_held(snapshot):
        yield from _held(held)
    if parent := snapshot.splitting:
        yield "splitting", parent.identity
        yield "progress", progress_of(parent)
    yield from _reasons("passed over", snapshot.passed_over, 10)
    yield from _reasons("ignored", snapshot.ignored, 3)
    if snapshot.safety_copies:
        yield "safety copies", str(snapshot.safety_copies)
    if calls := [f"{count} {outcome}" for outcome, count in snapshot.webhooks.items() if count]:
        yield "webhooks", ", ".join(calls)
    if snapshot.journal_dropped:
        yield "journal", f"{snapshot.journal_dropped} events dropped"
    if snapshot.next_step:
        yield "next", snapshot.next_step


def _held(held: Held) -> Iterator[tuple[str, str]]:
    yield "message", held.identity
    if held.sink:
        yield "sink", held.sink
    if held.queue:
        yield "queue", held.queue
    yield "correlation", held.correlation
    yield "attempts", f"{held.attempts} in {age(held.since)}" if held.attempts else "none answered"
    if held.status or held.reply:
        yield "last words", f"{held.status or ''} {held.reply}".strip()


def _reasons(label: str, reasons: Reasons, most: int) -> Iterator[tuple[str, str]]:
    for name, why in list(reasons.examples.items())[:most]:
        yield label, f"{name}: {why}"
    if reasons.count > most:
        yield label, f"and {reasons.count - most} more"
