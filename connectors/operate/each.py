"""One command for every connector in a folder. The failure of one does not stop the others."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from connectors.operate import fleet
from connectors.runtime.errors import ExitError, explained_errors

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
