"""`doorstep check`."""

import asyncio
import os
from pathlib import Path
from typing import Annotated

import typer

from connectors.cli.exits import plain_errors
from connectors.contract import Stage, Verdict, printable
from connectors.operate import fleet
from connectors.operate.checking import check as checking
from connectors.runtime.errors import ExitCode
from connectors.runtime.settings import load_settings

_COLOURS = {Verdict.PASSED: "green", Verdict.WARNING: "yellow", Verdict.FAILED: "red", Verdict.DENIED: "red"}

Configs = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="CONFIG...",
        help="Connectors' TOML files, or folders of them. Without one, the environment alone.",
        show_default=False,
        readable=False,
    ),
]


def check(
    configs: Configs = None,
    offline: Annotated[bool, typer.Option("--offline", help="Only validate the configuration.")] = False,
) -> None:
    """Validate configs, then probe each one's source and sinks. Consumes and posts nothing."""
    if configs and (len(configs) > 1 or os.path.isdir(configs[0])):
        raise typer.Exit(_check_several(configs, offline))
    raise typer.Exit(_check_one(configs[0] if configs else None, offline))


def _check_one(config: Path | None, offline: bool) -> ExitCode:
    with plain_errors(config):
        settings = load_settings(config)
        width = max(len(sink.name) for sink in settings.all_sinks)
        _show({"config": checking.config_stages(config, settings)}, width)
        parts = {} if offline else asyncio.run(checking.check(settings))
    _show(parts, width)
    return checking.exit_code(stage for stages in parts.values() for stage in stages)


def _check_several(paths: list[Path], offline: bool) -> ExitCode:
    with plain_errors():
        reports = asyncio.run(checking.check_all(fleet.configs_in(paths), offline=offline))
    for report in reports:
        typer.secho(printable(str(report.config)), bold=True)
        _show(report.parts)
        typer.echo()
    failed = [printable(report.config.name) for report in reports if report.exit_code]
    summary = f"{len(reports) - len(failed)} of {len(reports)} passed."
    typer.echo(f"{summary} Look at {', '.join(failed)}." if failed else summary)
    return max(report.exit_code for report in reports)


def _show(parts: dict[str, list[Stage]], least_width: int = 0) -> None:
    width = max(least_width, *map(len, ("extract", *parts)))
    for part, stages in parts.items():
        for stage in stages:
            verdict = typer.style(f"{stage.verdict:8}", fg=_COLOURS.get(stage.verdict))
            words = ". ".join(filter(None, (stage.detail, stage.remedy)))
            typer.echo(f"{verdict} {part:{width}} {stage.name:11} {printable(words)}".rstrip())
