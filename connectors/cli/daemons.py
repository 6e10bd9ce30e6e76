"""`doorstep run`, `doorstep-file` and `doorstep-stomp`."""

import asyncio
import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer

from connectors.cli.exits import Program, plain_errors
from connectors.cli.options import Config, Timeout, Version
from connectors.runtime import daemon
from connectors.runtime.settings import Settings, load_settings
from gateway_client import printable

Once = Annotated[bool, typer.Option("--once", help="Deliver what is there now, then exit.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List what would go where, and touch nothing.")]


def run_command(only_type: str | None) -> Callable[..., None]:
    def run(
        config: Config = None,
        once: Once = False,
        timeout: Timeout = 60,
        _: Version = False,
        dry_run: DryRun = False,
    ) -> None:
        if dry_run:
            with plain_errors(config):
                asyncio.run(_show_plan(load_settings(config, only_type)))
            return
        with plain_errors(config, as_log=True):
            settings = load_settings(config, only_type)
            if once and sys.stderr.isatty():
                from connectors.cli.progress import progress_bar

                with progress_bar(settings.name, has_parts=bool(settings.parts)) as watcher:
                    daemon.run(settings, once_within=timeout, watcher=watcher)
            elif once:
                daemon.run(settings, once_within=timeout)
            else:
                daemon.run(settings, reread=partial(load_settings, config, only_type))

    return run


async def _show_plan(settings: Settings) -> None:
    from connectors.operate.dry_run import dry_run

    async for line in dry_run(settings):
        print(printable(line))


def _daemon(source_type: str, purpose: str) -> typer.Typer:
    app = Program(pretty_exceptions_enable=False)
    app.command(help=purpose)(run_command(source_type))
    return app


file_app = _daemon("file", "Deliver the files in a folder, here or on a server, to a queue door.")
stomp_app = _daemon("stomp", "Deliver the messages in a STOMP queue to a queue door.")
