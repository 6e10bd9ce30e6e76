"""`--dry-run`: what would go where. It sends nothing, and writes nothing."""

from collections.abc import AsyncIterator

from connectors.contract import Planned, Plans, Sink, Unknown
from connectors.operate.inspection import inspect
from connectors.runtime.settings import Settings
from gateway_client import Message, TemplateError

_NOT_KNOWN = "What this source would give cannot be known without a run"


async def dry_run(settings: Settings) -> AsyncIterator[str]:
    """The lines to show."""
    async with inspect(settings) as (connector, (sink, *_)):
        going = stuck = 0
        unknowns = set()
        entries = connector.plan(settings.name) if isinstance(connector, Plans) else _nothing_known(settings)
        async for entry in entries:
            if isinstance(entry, Unknown):
                unknowns.add(entry.why)
                where = sink.describe(_with_gaps(sink, entry), "")
                yield f"{entry.name} -> {where.replace('%7B', '{').replace('%7D', '}')}"
                continue
            try:
                yield f"{entry.name} ({entry.size:,} bytes) -> {_course(sink, entry)}"
                going += 1
            except TemplateError as error:
                yield f"{entry.name} ({entry.size:,} bytes) would not be sent: {error}"
                stuck += 1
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


def _course(sink: Sink, entry: Planned) -> str:
    if entry.objection:
        raise TemplateError(entry.objection)
    where = sink.describe(entry.message, "{correlation}")
    own = sink.destination(entry.message, "{correlation}").ceiling
    if entry.size > (ceiling := own.bytes if own else sink.ceiling):
        raise TemplateError(f"it is over the ceiling of {ceiling:,} bytes")
    return f"{where}; then {entry.afterwards}"


def _with_gaps(sink: Sink, entry: Unknown) -> Message:
    """A value that is not known shows as its placeholder."""
    gaps = {name: f"{{{name}}}" for name in sink.placeholders - {"connector", "flow"}}
    return Message("", b"", values={**gaps, **entry.values})
