"""`doorstep trace`."""

import asyncio
from dataclasses import asdict
from typing import Annotated, Any

import typer

from connectors.cli.exits import plain_errors
from connectors.cli.options import AsJson, RequiredConfig
from connectors.cli.output import print_json, table
from connectors.operate import trace as tracing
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
        if not (found.events or found.now):
            raise ExitError(
                ExitCode.NOT_DONE,
                f"Nothing is known of {wanted}. The local history holds only the latest events; "
                "older ones are in the log and the platform's journal.",
                *found.warnings,
            )
    if as_json:
        print_json(asdict(found))
        return
    for correlation, events in found.timelines().items():
        rows = [
            (event_time(event["time"]), *map(event.get, ("event", "attempt", "status")), _words(event))
            for event in events
        ]
        print(printable(f"{events[0]['identity']}  correlation {correlation}"))
        print(table(("TIME", "EVENT", "ATTEMPT", "STATUS", "DETAIL"), rows), end="\n\n")
    for line in found.now:
        print(f"Now: {line}")
    for line in found.warnings:
        print(line)


def _words(event: dict[str, Any]) -> str | None:
    return f"receipt {event['receipt']}" if "receipt" in event else event.get("detail")
