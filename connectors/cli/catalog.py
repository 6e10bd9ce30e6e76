"""`doorstep catalog` and `doorstep preview`."""

import asyncio
import json
from dataclasses import asdict
from typing import Annotated

import typer

from connectors.cli.exits import plain_errors
from connectors.cli.options import AsJson, Config
from connectors.cli.output import print_json, table
from connectors.operate.checking import catalog as asking
from connectors.runtime.settings import load_settings


def catalog(config: Config = None, as_json: AsJson = False) -> None:
    """List what the source offers to read, and which of that this config reads."""
    with plain_errors(config):
        entries = asyncio.run(asking.catalog(load_settings(config)))
    if as_json:
        return print_json([asdict(entry) | {"left_out": why} for entry, why in entries])
    rows = [(e.kind, e.name, e.id, e.title, f"no: {why}" if why else "yes") for e, why in entries]
    return print(table(("KIND", "NAME", "ID", "TITLE", "READ"), rows))


def preview(
    config: Config = None, count: Annotated[int, typer.Option(min=1, max=1000, help="How many.")] = 3
) -> None:
    """Print an API source's first few entities, as the door would get them. Sends nothing."""
    with plain_errors(config):
        entities = asyncio.run(asking.preview(load_settings(config), count))
    print_json([json.loads(entity.to_json()) for entity in entities])
