"""The commands that act on a connector."""

import asyncio
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from connectors.cli import folders
from connectors.cli.exits import plain_errors
from connectors.cli.options import Config, ConfigOrFolder, RequiredConfig, SinkName
from connectors.operate import acting
from gateway_client import printable


def _moment(text: str) -> datetime:
    try:
        return acting.moment(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def park(config: Config = None, sink: SinkName = None) -> None:
    """Park the held message, so that the queue moves."""
    _act(config, "park", **acting.for_sink(sink))


def retry(config: ConfigOrFolder = None) -> None:
    """End the backoff, and try again now."""
    _act_on_all(config, "retry")


def reload(config: ConfigOrFolder = None) -> None:
    """Have the daemon read its config again, as SIGHUP does. Fails if the daemon finds it wrong."""
    _act_on_all(config, "reload")


def pause(config: ConfigOrFolder = None, sink: SinkName = None) -> None:
    """Stop sending until `resume`. It lasts through restarts."""
    _act_on_all(config, "pause", **acting.for_sink(sink))


def resume(config: ConfigOrFolder = None, sink: SinkName = None) -> None:
    """Go on after `pause`."""
    _act_on_all(config, "resume", **acting.for_sink(sink))


def resend(
    config: RequiredConfig,
    glob: Annotated[str, typer.Argument(metavar="GLOB", help='File names, in quotes: "2025-*.xml".')],
) -> None:
    """Forget that kept files were delivered or skipped, so that they are sent."""
    _act(config, "resend", pattern=glob)


def skip(
    config: Config = None,
    before: Annotated[
        datetime | None,
        typer.Option(
            parser=_moment, metavar="TIME", help='Only files older than "2025-01-31", or than "30d".'
        ),
    ] = None,
) -> None:
    """Mark the files that are there now as never to be sent, moved or deleted."""
    _act(config, "skip", before=(before or acting.END_OF_TIME).isoformat())


def _act_on_all(config: Path | None, action: str, **arguments: Any) -> None:
    if not folders.is_folder(config):
        _act(config, action, **arguments)
        return
    with plain_errors():
        outcomes = asyncio.run(acting.act_in_folder(config, action, **arguments))
    for name, report in outcomes.results.items():
        print(printable(f"{name}: {report}"))
    folders.end(outcomes)


def _act(config: Path | None, action: str, **arguments: Any) -> None:
    with plain_errors(config):
        print(asyncio.run(acting.act(config, action, **arguments)))
