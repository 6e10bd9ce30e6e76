"""Joins a connector's sinks to its source: through one pump, or through a router and a pump for each."""

from collections.abc import Sequence
from contextlib import suppress

from connectors.contract import SettingError, Sink
from connectors.runtime.events import Events
from connectors.runtime.fanout import Branch, Buffer, Router
from connectors.runtime.pump import Pump
from connectors.runtime.settings import Settings
from connectors.runtime.settings.sinks import ConfiguredSink
from connectors.runtime.small_files import Document
from connectors.runtime.storage import Storage, Writable
from connectors.runtime.store import ALL_SINKS, Kind, RecordStore


def wire(
    settings: Settings, sinks: Sequence[Sink], storage: Writable, events: Events
) -> tuple[Pump, list[Branch]]:
    """The pump that faces the source, and a branch for each sink. Without routing, both share one pump."""
    store, configured, log = storage.store, settings.all_sinks, events.log
    names, left_over = [each.name for each in configured], buffered_messages(settings, storage)
    if not (settings.is_routed or left_over):
        _note_sole_sink(storage.sole_sink, names[0])
        pump = Pump(sinks[0], configured[0].delivery, storage.records(log), events)
        pump.paused = storage.is_paused(names[0])
        return pump, [Branch(configured[0], pump, events)]
    _adopt_parked(store, _former_sink(store.sole_sink or "", configured))
    branches = []
    for each, sink in zip(configured, sinks, strict=True):
        own_events = events.of_sink(each.name, sink.flow)
        branch = Branch(
            each, Pump(sink, each.delivery, storage.records(log, each.name), own_events), own_events
        )
        branch.pump.paused = storage.is_paused(each.name)
        if each.buffer or each.name in left_over:
            branch.buffer = Buffer(storage.buffer(each.name), each.buffer, branch.pump, log)
        branches.append(branch)
    ledger = storage.open_ledger(log, min(sink.window for sink in sinks))
    router = Router(settings, branches, ledger, storage.records(log, ALL_SINKS, names), events)
    router.paused = storage.pause().exists()
    return router, branches


def buffered_messages(settings: Settings, storage: Storage) -> dict[str, int]:
    """How many messages each sink's buffer has. Raises `SettingError` if the config lacks such a sink."""
    waiting = {name: count for name, (count, _) in storage.buffered().items()}
    for name in sorted(waiting.keys() - {each.name for each in settings.all_sinks}):
        place = storage.place_of_buffer(name)
        removal = f"delete the rows with buffer = '{name}'" if storage.share.group else "move that file away"
        raise SettingError(
            f"{waiting[name]} messages wait in {place} for a sink that the config lacks",
            f"Put [sinks.{name}] back until they are delivered, or {removal} to give them up.",
            key="sinks",
        )
    return waiting


def _note_sole_sink(note: Document, name: str) -> None:
    """Saves the only sink's name. Its parked messages lack that, and need it once a second sink is added."""
    with suppress(OSError):
        if not note.exists() or note.read_bytes() != name.encode():
            note.write_bytes(name.encode())


def _former_sink(noted: str, configured: Sequence[ConfiguredSink]) -> str:
    """The sink that owns parked messages without a sink. If none was noted, the door is the best guess."""
    same_name = [each for each in configured if each.name == noted]
    same_type = [each for each in configured if each.manifest.type == (noted or "door")]
    return [*same_name, *same_type, *configured][0].name if noted in ("", "door", "extract") else noted


def _adopt_parked(store: RecordStore, sink: str) -> None:
    """Assigns such messages to `sink`. Those still at the source stay with the router, which expects them."""
    records = [r for r in store.of_kind(Kind.PARKED) if r.sink is None and not (r.at_source or r.damage)]
    for record in records:
        record.sink = sink
    if records:
        store.save(*records)
