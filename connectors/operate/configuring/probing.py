"""Trying out a proposal before it is saved. Nothing is consumed, posted or written."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from connectors.contract import CatalogEntry, Stage, Verdict
from connectors.operate.checking import catalog as asking
from connectors.operate.checking import check as checking
from connectors.operate.configuring.form_words import of_unsaved
from connectors.operate.configuring.proposal import Proposal
from connectors.operate.describing.steps import Step
from connectors.runtime.errors import ExitError, explained_errors
from connectors.runtime.settings import Settings
from connectors.runtime.state import StateDirectory

DEADLINE = 30.0
PART_DEADLINE = 25.0
"""The deadline for the source and for each sink. Less than `DEADLINE`, to leave time for the report."""

Report = dict[str, list[Stage]]


async def probe_source(proposal: Proposal) -> Report:
    with _tried(proposal, Step.PROBE) as settings:
        return _reworded({"source": await checking.check_source_alone(settings, PART_DEADLINE)})


async def probe_all(proposal: Proposal) -> Report:
    with _tried(proposal, Step.REVIEW) as settings:
        return _reworded(await checking.check(settings, PART_DEADLINE))


async def review(proposal: Proposal) -> Report:
    """Checks the proposal against the other configs in its folder, and then probes everything."""
    with _tried(proposal, Step.REVIEW) as settings:
        stages = [*checking.config_stages(proposal.path, settings), *_inherited_state(proposal, settings)]
        return _reworded({"config": stages} | await checking.check(settings, PART_DEADLINE))


async def catalog(proposal: Proposal) -> list[tuple[CatalogEntry, str | None]]:
    with _tried(proposal, Step.PROBE) as settings:
        return await asking.catalog(settings)


def offered_host_key(report: Report) -> str | None:
    """The SSH fingerprint that a probe reported for a server that is not yet trusted."""
    words = " ".join(f"{stage.detail} {stage.remedy}" for stage in report.get("source", ()))
    found = re.search(r'source\.host_key = "(SHA256:[\w+/]+)"', words)
    return found[1] if found else None


@contextmanager
def _tried(proposal: Proposal, up_to: Step) -> Iterator[Settings]:
    try:
        with explained_errors(proposal.path), proposal.settings(up_to) as settings:
            yield settings
    except ExitError as error:
        raise ExitError(error.code, *map(of_unsaved, error.lines)) from None


def _reworded(report: Report) -> Report:
    return {
        part: [
            replace(each, detail=of_unsaved(each.detail), remedy=of_unsaved(each.remedy)) for each in stages
        ]
        for part, stages in report.items()
    }


def _inherited_state(proposal: Proposal, settings: Settings) -> Iterator[Stage]:
    state = StateDirectory(settings.state_path)
    traces = (state.last_run, state.parked, state.paused, state.source_database(settings.source.type))
    if not proposal.original and any(map(os.path.exists, traces)):
        yield Stage(
            "name",
            Verdict.WARNING,
            f"an earlier connector of this name has left its state in {state.path}",
            "This one takes it over: it does not send what that one delivered or skipped, and gets its "
            "parked messages and its pause. To start afresh, choose another name.",
        )


def pattern_for(entry: CatalogEntry) -> str:
    """The pattern for an allow list that matches this entry and no other."""
    return glob.escape(entry.name)
