"""`doorstep check`."""

import asyncio
from typing import Annotated

import typer

from connectors.cli.exits import plain_errors
from connectors.cli.options import Config
from connectors.contract import Stage, Verdict, printable
from connectors.operate import check as checking
from connectors.runtime.settings import load_settings

_COLOURS = {Verdict.PASSED: "green", Verdict.WARNING: "yellow", Verdict.FAILED: "red", Verdict.DENIED: "red"}


def check(
    config: Config = None,
    offline: Annotated[bool, typer.Option("--offline", help="Only validate the configuration.")] = False,
) -> None:
    """Validate a config, then probe its source and door. Consumes and posts nothing."""
    with plain_errors(config):
        settings = load_settings(config)
        _show(
            "config", Stage("valid", Verdict.PASSED, f"{settings.name}, a {settings.source.type} connector")
        )
        parts = {} if offline else asyncio.run(checking.check(settings))
    for part, stages in parts.items():
        for stage in stages:
            _show(part, stage)
    raise typer.Exit(checking.exit_code(stage for stages in parts.values() for stage in stages))


def _show(part: str, stage: Stage) -> None:
    verdict = typer.style(f"{stage.verdict:8}", fg=_COLOURS.get(stage.verdict))
    words = ". ".join(filter(None, (stage.detail, stage.remedy)))
    typer.echo(f"{verdict} {part:7} {stage.name:11} {printable(words)}".rstrip())
