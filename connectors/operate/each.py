"""One command for every connector in a folder. The failure of one does not stop the others."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from connectors.operate import acting, fleet
from connectors.runtime.errors import ExitCode, ExitError, explained_errors
from connectors.runtime.settings import load_settings
from gateway_client.config import ConfigError

T = TypeVar("T")


@dataclass
class Outcomes(Generic[T]):
    """By the config's name, which a broken one has too, and which the next command needs."""

    results: dict[str, T] = field(default_factory=dict)
    errors: dict[str, ExitError] = field(default_factory=dict)


async def in_folder(folder: Path, work: Callable[[Path], Awaitable[T]]) -> Outcomes[T]:
    """Side by side, so that one daemon that is frozen keeps no other waiting."""
    configs = fleet.connectors_in([folder])
    clashes = fleet.state_clashes(configs)

    async def attempt(config: Path) -> T | ExitError:
        try:
            with explained_errors(config):
                if config in clashes:
                    raise clashes[config]  # The work would be done on another connector.
                return await work(config)
        except ExitError as error:
            return error

    outcomes = Outcomes[T]()
    for config, outcome in zip(configs, await asyncio.gather(*map(attempt, configs)), strict=True):
        name = config.name.removesuffix(".toml")
        if isinstance(outcome, ExitError):
            outcomes.errors[name] = outcome
        else:
            outcomes.results[name] = outcome
    return outcomes


async def act(folder: Path, action: str, **arguments: Any) -> Outcomes[str]:
    """With a `sink`, only the connectors that have it are meant."""
    sink, without_it = arguments.get("sink"), f"It has no sink named {arguments.get('sink')}."

    async def act_on(config: Path) -> str:
        if sink and _lacks(config, sink):
            return without_it
        try:
            return await acting.act(config, action, **arguments)
        except acting.NotRunningError:
            unit = shlex.quote(f"doorstep@{config.stem}")
            raise ExitError(
                ExitCode.NOT_DONE,
                f"It is not running. To start it, send SIGHUP to `doorstep run {shlex.quote(str(folder))}`, "
                f"or start its unit: `systemctl start {unit}`.",
            ) from None

    outcomes = await in_folder(folder, act_on)
    if not outcomes.errors and set(outcomes.results.values()) == {without_it}:
        raise ExitError(
            ExitCode.NOT_DONE, f"No connector in {folder} has a sink named {sink}. See `doorstep status`."
        )
    return outcomes


def _lacks(config: Path, sink: str) -> bool:
    try:
        return all(each.name != sink for each in load_settings(config).all_sinks)
    except ConfigError:
        return False  # Its daemon may be running all the same, and knows.
