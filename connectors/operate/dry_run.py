"""`--dry-run`: what would go where. It sends nothing, and writes nothing."""

from collections.abc import AsyncIterator

from connectors.contract import Planned, Plans, Sink, Unknown
from connectors.operate.inspection import inspect
from connectors.runtime.settings import Settings
from connectors.sinks.door import DoorSink
from gateway_client import Message, TemplateError
from gateway_client.template import Lookup

_NOT_KNOWN = "What this source would give cannot be known without a run"


async def dry_run(settings: Settings) -> AsyncIterator[str]:
    """The lines to show."""
    async with inspect(settings) as (connector, sink):
        going = stuck = 0
        unknowns = set()
        entries = connector.plan(settings.name) if isinstance(connector, Plans) else _nothing_known(settings)
        async for entry in entries:
            if isinstance(entry, Unknown):
                unknowns.add(entry.why)
                where = _where(settings, sink, _with_gaps(sink, entry))
                yield f"{entry.name} -> {where.replace('%7B', '{').replace('%7D', '}')}"
                continue
            try:
                yield f"{entry.name} ({entry.size:,} bytes) -> {_course(settings, sink, entry)}"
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


def _course(settings: Settings, sink: Sink, entry: Planned) -> str:
    if entry.objection:
        raise TemplateError(entry.objection)
    lookup = sink.door.lookup(entry.message, "{correlation}") if isinstance(sink, DoorSink) else None
    where = _where(settings, sink, lookup)
    own = sink.destination(entry.message, "{correlation}").ceiling
    if entry.size > (ceiling := own.bytes if own else sink.ceiling):
        raise TemplateError(f"it is over the ceiling of {ceiling:,} bytes")
    return f"{where}; then {entry.afterwards}"


def _with_gaps(sink: Sink, entry: Unknown) -> Lookup | None:
    """A value that is not known shows as its placeholder."""
    if not isinstance(sink, DoorSink):
        return None
    gaps = {name: f"{{{name}}}" for name in sink.placeholders - {"connector", "flow"}}
    return sink.door.lookup(Message("", b"", values={**gaps, **entry.values}), "")


def _where(settings: Settings, sink: Sink, lookup: Lookup | None) -> str:
    if not (lookup and isinstance(sink, DoorSink)):
        assert settings.extract
        return f"the extract in {settings.extract.dir}"
    method, url, headers, form = sink.door.preview(lookup)
    details = [f"{name}: {value}" for name, value in headers.items()]
    details += [f"form {name}={value}" for name, value in form.items()]
    return "; ".join([f"{method} {url.replace('%7Bcorrelation%7D', '{correlation}')}", *details])
