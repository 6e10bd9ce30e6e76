"""`doorstep trace`."""

import asyncio
from typing import Annotated, Any

import typer

from connectors.cli.exits import plain_errors
from connectors.cli.options import AsJson, RequiredConfig
from connectors.cli.output import print_json, table
from connectors.operate import trace as tracing
from connectors.operate.courses import Course
from connectors.operate.times import event_time
from connectors.runtime.errors import ExitCode, ExitError
from gateway_client import printable


def trace(
    config: RequiredConfig,
    wanted: Annotated[str, typer.Argument(metavar="IDENTITY|CORRELATION|FILE", show_default=False)],
    as_json: AsJson = False,
) -> None:
    """Show what happened to one message."""
    with plain_errors(config):
        found = asyncio.run(tracing.trace(config, wanted))
        if not (found.events or found.now or found.courses):
            raise ExitError(
                ExitCode.NOT_DONE,
                f"Nothing is known of {wanted}. The local history holds only the latest events; "
                "older ones are in the log and the platform's journal.",
                *found.warnings,
            )
    if as_json:
        print_json(found.as_json())
        return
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
    for line in found.warnings:
        print(line)


def _print_course(course: Course) -> None:
    if heading := course.heading():
        print(heading)
    print(table(("SINK", "COURSE"), course.by_sink()), end="\n\n")
    if course.troubles:
        print("The latest parts that a sink has not accepted:")
        print(_table(course.troubles, "identity"), end="\n\n")


def _table(events: list[dict[str, Any]], *more: str) -> str:
    sink = ["sink"] if any("sink" in event for event in events) else []
    fields = ("event", *sink, *more, "attempt", "status")
    rows = [(event_time(event["time"]), *map(event.get, fields), _words(event)) for event in events]
    return table(("TIME", *map(str.upper, fields), "DETAIL"), rows)


def _words(event: dict[str, Any]) -> str | None:
    return f"receipt {event['receipt']}" if "receipt" in event else event.get("detail")
