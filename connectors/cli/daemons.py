"""`doorstep run`, `doorstep-file` and `doorstep-stomp`."""

import asyncio
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from connectors.cli.exits import Program, plain_errors
from connectors.cli.options import Config, Timeout, Version
from connectors.operate.notifying import how_it_ended, tell_of_ending
from connectors.runtime import daemon
from connectors.runtime.errors import ExitCode
from connectors.runtime.settings import ENV_PREFIX, Settings, load_settings
from gateway_client import printable
from gateway_client.config import Address, ConfigError, SettingError, variable_for

Once = Annotated[bool, typer.Option("--once", help="Deliver what is there now, then exit.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List what would go where, and touch nothing.")]


Listen = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT", help="For a folder: serve /metrics, /healthz and /readyz for all of it."
    ),
]


def run_command(only_type: str | None) -> Callable[..., None]:
    def run(
        config: Config = None,
        once: Once = False,
        timeout: Timeout = 60,
        _: Version = False,
        dry_run: DryRun = False,
        listen: Listen = None,
    ) -> None:
        patience, is_folder = timeout if once else None, config is not None and os.path.isdir(config)
        if listen and not is_folder:
            raise typer.BadParameter("--listen is for a folder. For one connector, set listen under [http]")
        if dry_run:
            _show_plans(config, only_type, is_folder=is_folder)
        elif config and is_folder:
            _run_folder(config, only_type, patience, listen)
        elif code := _run_one(config, only_type, patience):
            raise typer.Exit(code)

    return run


def _run_one(
    config: Path | None,
    only_type: str | None,
    patience: float | None,
    *,
    in_folder: bool = False,
    metrics: bool = False,
) -> int:
    try:
        with plain_errors(config, as_log=True, connector=config.stem if config and in_folder else None):
            settings = load_settings(config, only_type)
            if patience is None:
                reread = partial(load_settings, config, only_type)
                daemon.run(settings, reread=reread, keeps_metrics=metrics, only_if_changed=in_folder)
            elif sys.stderr.isatty() and not in_folder:
                from connectors.cli.progress import progress_bar

                with progress_bar(settings.name, has_parts=bool(settings.parts)) as watcher:
                    daemon.run(settings, once_within=patience, watcher=watcher)
            else:
                daemon.run(settings, once_within=patience, keeps_metrics=metrics)
    except typer.Exit as end:
        # With --once, exit code 75 is an ordinary result, and needs no notice.
        if patience is None or end.exit_code != ExitCode.TRY_LATER:
            tell_of_ending(config, how_it_ended(end.exit_code))
        return end.exit_code
    return ExitCode.OK


def _run_folder(folder: Path, only_type: str | None, patience: float | None, listen: str | None) -> None:
    from connectors.operate.supervisor import Supervisor

    # The container image sets this variable. The folder takes it, since its connectors cannot share a port.
    from_environment = os.environ.pop(variable_for(ENV_PREFIX, "http.listen"), None)
    with plain_errors(folder, as_log=True):
        try:
            address = Address.parse(text) if (text := listen or from_environment) else None
        except SettingError as error:
            raise ConfigError(error.at("", "--listen")) from None
        run = partial(_run_one, only_type=only_type, patience=patience, in_folder=True, metrics=bool(address))
        code = Supervisor(folder, run, address, once=patience is not None).run()
    raise typer.Exit(code)


def _show_plans(config: Path | None, only_type: str | None, *, is_folder: bool) -> None:
    from connectors.operate import fleet

    with plain_errors(config):
        configs = fleet.connectors_in([config]) if config and is_folder else [config]
    code = 0
    for each in configs:
        if is_folder:
            print(printable(f"{each}:"), flush=True)
        try:
            with plain_errors(each):
                asyncio.run(_show_plan(load_settings(each, only_type)))
        except typer.Exit as end:
            code = max(code, end.exit_code)
    raise typer.Exit(code)


async def _show_plan(settings: Settings) -> None:
    from connectors.operate.checking.dry_run import dry_run

    async for line in dry_run(settings):
        print(printable(line))


def _daemon(source_type: str, purpose: str) -> typer.Typer:
    app = Program(pretty_exceptions_enable=False)
    app.command(help=purpose)(run_command(source_type))
    return app


file_app = _daemon("file", "Deliver the files in a folder, here or on a server, to a queue door.")
stomp_app = _daemon("stomp", "Deliver the messages in a STOMP queue to a queue door.")
