"""Trying out a proposal before it is saved. Nothing is consumed, posted or written."""

import glob

from connectors.contract import CatalogEntry, Stage
from connectors.operate import catalog as asking
from connectors.operate import check as checking
from connectors.operate.inspection import inspect
from connectors.operate.proposal import Proposal
from connectors.operate.steps import Step
from connectors.runtime.source_calls import check_source

DEADLINE = 30.0


async def probe_source(proposal: Proposal) -> dict[str, list[Stage]]:
    with proposal.settings(Step.PROBE) as settings:
        async with inspect(settings) as (connector, _):
            return {"source": await check_source(connector)}


async def probe_all(proposal: Proposal) -> dict[str, list[Stage]]:
    with proposal.settings() as settings:
        return await checking.check(settings)


async def catalog(proposal: Proposal) -> list[tuple[CatalogEntry, str | None]]:
    with proposal.settings(Step.PROBE) as settings:
        return await asking.catalog(settings)


def pattern_for(entry: CatalogEntry) -> str:
    """What an allow list holds to mean this entry, and no other."""
    return glob.escape(entry.name)
