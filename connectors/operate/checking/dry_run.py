"""`--dry-run`: what would go where. It sends nothing, and writes nothing."""

from collections.abc import AsyncIterator

from connectors.contract import Planned, Plans, Unknown
from connectors.operate.checking.routes import Routes
from connectors.operate.inspection import inspect
from connectors.runtime.settings import Settings

_NOT_KNOWN = "What this source would give cannot be known without a run"


async def dry_run(settings: Settings) -> AsyncIterator[str]:
    """Yields the lines that `--dry-run` prints."""
    async with inspect(settings) as (connector, sinks):
        routes = Routes(settings, sinks)
        going = stuck = 0
        unknowns = set()
        entries = connector.plan(settings.name) if isinstance(connector, Plans) else _nothing_known(settings)
        async for entry in entries:
            if isinstance(entry, Unknown):
                unknowns.add(entry.why)
                lines = routes.of_unknown(entry)
            else:
                lines, goes = routes.of(entry)
                going, stuck = going + goes, stuck + (not goes)
            for line in lines:
                yield line
        status = connector.context.status
        for label, reasons in (("passed over", status.passed_over), ("ignored", status.ignored)):
            for name in sorted(reasons):
                yield f"{name} would be {label}: {reasons[name]}"
        if status.trouble:
            yield status.trouble
        for why in unknowns:
            yield f"{why}."
        counted = "" if unknowns else f"{going} would go{f', and {stuck} would not' * bool(stuck)}. "
        yield f"{counted}Nothing was sent or changed."


async def _nothing_known(settings: Settings) -> AsyncIterator[Planned | Unknown]:
    yield Unknown(settings.source.type, {}, _NOT_KNOWN)
