"""What the state directory says of a connector while no daemon runs."""

from collections.abc import Callable, Sequence

from connectors.contract import printable
from connectors.operate.lineage import possible_parents
from connectors.runtime.fanout.buffer import OVERHEAD
from connectors.runtime.settings import Settings
from connectors.runtime.snapshot import Held, SinkStatus, Snapshot, Splitting, State, if_hashed
from connectors.runtime.storage import Storage
from connectors.runtime.store import ALL_SINKS, Kind, Record
from gateway_client import wire_identity

Offers = Callable[[str], bool]
"""Whether the source still has the item with this identity."""


def sinks_of(storage: Storage, settings: Settings | None) -> list[SinkStatus]:
    """Each sink's status. Without `settings`, only the sinks whose buffers hold messages."""
    parked, buffered = storage.store.parked_by_sink(), storage.buffered()
    if settings and not (settings.is_routed or buffered):
        return []
    configured = {sink.name: sink for sink in settings.all_sinks} if settings else {}
    sinks = []
    for name in dict.fromkeys([*configured, *buffered]):
        sink, (count, size) = configured.get(name), buffered.get(name, (0, 0))
        limit = sink.buffer if sink else None
        sinks.append(
            SinkStatus(
                name=printable(name),
                type=sink.manifest.type if sink else "",
                state=State.PAUSED if storage.is_paused(name) else State.STOPPED,
                detail="the config no longer has it" if settings and not sink else "",
                waiting=count,
                parked=parked.get(name, 0),
                buffered_bytes=size + count * OVERHEAD if count or limit else None,
                buffer_limit=limit,
            )
        )
    return sinks


def add_held(snapshot: Snapshot, troubled: Sequence[Record], offers: Offers) -> None:
    sinks = {sink.name: sink for sink in snapshot.sinks}
    copied = {record.identity for record in troubled if record.has_body}

    def remains(record: Record) -> bool:
        if record.has_body or (record.sink in sinks and sinks[record.sink].waiting):
            return True
        parents = possible_parents(record.identity) if record.sink else []
        return any(offers(each) or (record.sink and each in copied) for each in (record.identity, *parents))

    records = [*filter(remains, troubled)]
    if sinks:  # Prefer a sink's record: the router's only repeats it.
        records.sort(key=lambda record: (not record.refusals, record.sink in (None, ALL_SINKS)))
    for record in records:
        sink = sinks.get(record.sink or "")
        held = Held.of(record, sink.name if sink else None)
        snapshot.held = snapshot.held or held
        if sink and not sink.held:
            sink.held = held


def half_done(storage: Storage, settings: Settings, offers: Offers) -> Splitting | None:
    """The parent that a stopped connector was splitting. One that was parked or removed does not count."""
    stored = {record.correlation: record for record in storage.store.of_kind(Kind.PARKED, Kind.COPY)}
    for progress in sorted(storage.saved_progress(), key=lambda progress: -progress.saved_at):
        record = stored.get(progress.correlation)
        if record and record.sink == ALL_SINKS:
            remains = record.kind is Kind.COPY
        else:
            remains = offers(progress.identity) or bool(progress.perishable and progress.fingerprint)
        if progress.batch and progress.done and remains:
            return Splitting(
                identity=wire_identity(progress.identity),
                correlation=progress.correlation,
                size=progress.size,
                read=None,
                member="",
                records=min(progress.count(sink.name) for sink in settings.all_sinks),
                parts=None,
                full_identity=if_hashed(progress.identity),
            )
    return None
