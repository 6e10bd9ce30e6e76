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
    """Results and errors by the config file's name, which even a broken config has."""

    results: dict[str, T] = field(default_factory=dict)
    errors: dict[str, ExitError] = field(default_factory=dict)


async def in_folder(folder: Path, work: Callable[[Path], Awaitable[T]]) -> Outcomes[T]:
    """Runs `work` for every connector concurrently, so that a frozen daemon delays no other."""
    configs = fleet.connectors_in([folder])
    clashes = fleet.state_clashes(configs)

    async def attempt(config: Path) -> T | ExitError:
        try:
            with explained_errors(config):
                if config in clashes:
                    raise clashes[config]  # The state that it would act on is another connector's.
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
