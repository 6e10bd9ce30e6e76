"""`doorstep trace`."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from connectors.cli import folders
from connectors.cli.exits import plain_errors
from connectors.cli.options import AsJson, RequiredConfigOrFolder
from connectors.cli.output import print_json, table
from connectors.operate.inspecting import trace as tracing
from connectors.operate.inspecting.courses import Course
from connectors.operate.lineage import legible
from connectors.operate.times import event_time
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.history.names import is_glob, name_of
from gateway_client import printable


def trace(
    config: RequiredConfigOrFolder,
    wanted: Annotated[str, typer.Argument(metavar="IDENTITY|CORRELATION|FILE|GLOB", show_default=False)],
    as_json: AsJson = False,
) -> None:
    """Show what happened to one message, or to the newest that match a glob in quotes."""
    if folders.is_folder(config):
        _trace_in_all(config, wanted, as_json)
        return
    with plain_errors(config):
        found = asyncio.run(tracing.trace(config, wanted))
        if not found.is_known:
            alike = asyncio.run(tracing.alike(config, wanted)).messages()
            names = ", ".join(dict.fromkeys(name_of(identity) for identity, *_ in alike))
            hint = [f"These names are alike: {names}"] if names else []
            raise ExitError(ExitCode.NOT_DONE, _unknown(wanted), *hint, *found.warnings)
    if as_json:
        print_json(found.as_json())
    else:
        _print(found)


def _trace_in_all(folder: Path, wanted: str, as_json: bool) -> None:
    with plain_errors():
        outcomes = asyncio.run(tracing.in_folder(folder, wanted))
    known = {name: found for name, found in outcomes.results.items() if found.is_known}
    if as_json:
        print_json([{"connector": name} | found.as_json() for name, found in known.items()])
    else:
        for name, found in known.items():
            print(printable(f"== {name} =="))
            _print(found)
        sys.stdout.flush()
    # A crashed daemon or a damaged history may be why a connector knows nothing, so show those warnings.
    doubts = [
        f"{name}: {line}"
        for name, it in outcomes.results.items()
        if name not in known
        for line in it.warnings
    ]
    for line in doubts if known else [_unknown(wanted), *doubts]:
        print(printable(line), file=sys.stderr)
    folders.end(outcomes)
    if not known:
        raise typer.Exit(ExitCode.NOT_DONE)


def _unknown(wanted: str) -> str:
    waiting = (
        " A file that still waits at its source is found only by its whole name." if is_glob(wanted) else ""
    )
    return (
        f"Nothing is known of {wanted}.{waiting} The local history goes back as far as history.keep_for and "
        "history.max_size allow; older events are in the log and the platform's journal."
    )


def _print(found: tracing.Trace) -> None:
    for identity, correlation, events, course in found.messages():
        print(printable(f"{identity}  correlation {correlation or 'unknown'}"))
        if parent := next((event["parent"] for event in events if "parent" in event), None):
            print(printable(f"It is a part of the message with the correlation {parent}."))
        if events:
            print(_table(events), end="\n\n")
        if course:
            _print_course(course)
    for line in found.now:
        print(f"Now: {line}")
    if found.has_more:
        print(f"These are the newest {tracing.MOST_MATCHES} that match. Narrow the glob to see older ones.")
    for line in found.warnings:
        print(line)


def _print_course(course: Course) -> None:
    if heading := course.heading():
        print(heading)
    print(table(("SINK", "COURSE"), course.by_sink()), end="\n\n")
    if course.troubles:
        print("The latest parts that a sink has not accepted:")
        named = [
            each | {"identity": legible(each["identity"], each.get("full_identity"))}
            for each in course.troubles
        ]
        print(_table(named, "identity"), end="\n\n")


def _table(events: list[dict[str, Any]], *more: str) -> str:
    sink = ["sink"] if any("sink" in event for event in events) else []
    fields = ("event", *sink, *more, "attempt", "status")
    rows = [(event_time(event["time"]), *map(event.get, fields), _words(event)) for event in events]
    return table(("TIME", *map(str.upper, fields), "DETAIL"), rows)


def _words(event: dict[str, Any]) -> str | None:
    receipt = f"receipt {event['receipt']}" if "receipt" in event else None
    return ", ".join(filter(None, (event.get("detail"), receipt))) or None
