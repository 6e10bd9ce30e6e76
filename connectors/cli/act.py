"""The commands that act on a connector."""

import asyncio
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from connectors.cli.exits import plain_errors
from connectors.cli.options import Config, RequiredConfig, SinkName
from connectors.operate import acting


def _moment(text: str) -> datetime:
    try:
        return acting.moment(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def park(config: Config = None, sink: SinkName = None) -> None:
    """Set the held message aside, so that the queue moves."""
    _act(config, "park", **acting.for_sink(sink))


def retry(config: Config = None) -> None:
    """End the backoff, and try again now."""
    _act(config, "retry")


def reload(config: Config = None) -> None:
    """Have the daemon read its config again, as SIGHUP does. Fails if the daemon finds it wrong."""
    _act(config, "reload")


def pause(config: Config = None, sink: SinkName = None) -> None:
    """Stop sending until `resume`. It lasts through restarts."""
    _act(config, "pause", **acting.for_sink(sink))


def resume(config: Config = None, sink: SinkName = None) -> None:
    """Go on after `pause`."""
    _act(config, "resume", **acting.for_sink(sink))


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


def _act(config: Path | None, action: str, **arguments: Any) -> None:
    with plain_errors(config):
        print(asyncio.run(acting.act(config, action, **arguments)))
