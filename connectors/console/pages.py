"""The pages that show something, and change nothing."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from connectors.console.batch import Batch
from connectors.console.context import (
    carry_out,
    connector_of,
    console_of,
    correction_key,
    own_config,
    whole_number,
)
from connectors.console.rendering import page
from connectors.operate import acting
from connectors.operate.checking import catalog, check
from connectors.operate.configuring import saving
from connectors.operate.configuring.probing import PART_DEADLINE
from connectors.operate.configuring.source_types import source_type
from connectors.operate.describing import effective
from connectors.operate.inspecting import parked, trace
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.settings import load_settings
from connectors.runtime.store import Kind, Record, RecordStore
from gateway_client import printable

PAGE_SIZE = 50
MOST_ROWS = 500


async def overview(request: Request) -> Response:
    console = console_of(request)
    connectors = console.watch.worst_first()
    counts = Counter(each.health.name for each in connectors if each.snapshot or each.trouble)
    return page(request, "overview", watch=console.watch, connectors=connectors, counts=counts)


async def connector(request: Request) -> Response:
    watched = await connector_of(request)
    await console_of(request).watch.refresh(watched)
    return page(request, "connector", it=watched, start_command=saving.start_command(watched.config))


async def parked_list(request: Request) -> Response:
    config = await own_config(request)
    it = await connector_of(request)
    if batch := console_of(request).batch_under_way(it.name):
        return page(request, "parked", it=it, batch=batch, outcome=_notice_for(request, batch))
    number = whole_number(request.query_params.get("page", "")) or 1
    sink = request.query_params.get("sink") or None

    def read() -> dict[str, Any]:
        with parked.parked_store(config) as store:
            records = store.of_kind(Kind.PARKED, Kind.COPY)
            sinks = sorted({record.sink for record in records if record.sink})
            records = parked.of_sink(store, records, sink)
        first = min(number - 1, max(0, len(records) - 1) // PAGE_SIZE) * PAGE_SIZE
        return {
            "sinks": sinks,
            "sink": sink,
            "first": first,
            "messages": list(map(shown, records[first : first + PAGE_SIZE])),
            "total": len(records),
            "has_parked": any(record.kind is Kind.PARKED for record in records),
        }

    found = await carry_out(config, read)
    return page(request, "parked", it=it, size=PAGE_SIZE, batch=None, **found)


async def parked_message(request: Request) -> Response:
    config = await own_config(request)

    def read() -> dict[str, Any]:
        with parked.parked_store(config) as store:
            record = _record(request, store)
            return {
                "message": shown(record),
                "key": correction_key(config, record),
                "damage": store.damage_of(record),
                "preview": parked.preview(store, record),
                "is_cut": record.size > parked.PREVIEW,
                "editable": parked.as_editable(store, record),
                "why_not_editable": parked.why_not_editable(store, record),
            }

    found = await carry_out(config, read)
    correction = console_of(request).corrections.get(found.pop("key"))
    return page(request, "message", it=await connector_of(request), correction=correction, **found)


async def parked_body(request: Request) -> Response:
    config = await own_config(request)

    def read() -> Response:
        with parked.parked_store(config) as store:
            if not (record := _record(request, store)).has_body:
                raise ExitError(ExitCode.NOT_DONE, f"{record.id} was parked without a body.")
            # Never serve it with its own content type, which a browser might run.
            name = quote(f"{record.id}-{printable(record.message(b'').filename or 'body')}", safe="")
            disposition = f"attachment; filename=\"{parked.export_name(record)}\"; filename*=UTF-8''{name}"
            headers = {"Content-Disposition": disposition}
            return Response(store.read(record), headers=headers, media_type="application/octet-stream")

    return await carry_out(config, read)


async def search(request: Request) -> Response:
    config, wanted = await own_config(request), request.query_params.get("q", "").strip()
    found = await carry_out(config, lambda: trace.trace(config, wanted)) if wanted else None
    if is_alike := bool(found and not found.is_known):
        found = await carry_out(config, lambda: trace.alike(config, wanted))
    it = await connector_of(request)
    return page(request, "search", it=it, wanted=wanted, found=found, is_alike=is_alike, most=MOST_ROWS)


async def probe(request: Request) -> Response:
    it = await connector_of(request)

    async def read() -> dict[str, Any]:
        settings = load_settings(it.config)
        report = {"config": check.config_stages(it.config, settings)} | await check.check(
            settings, PART_DEADLINE
        )
        return {"report": report, "has_notices": bool(settings.notify.urls_file)}

    return page(request, "check", it=it, **await carry_out(it.config, read))


async def offered(request: Request) -> Response:
    it = await connector_of(request)
    entries = await carry_out(it.config, lambda: catalog.catalog(load_settings(it.config)))
    can = await carry_out(it.config, lambda: _abilities(it.listing.source_type))
    return page(request, "catalog", it=it, entries=entries, can=can, most=MOST_ROWS)


async def preview(request: Request) -> Response:
    it = await connector_of(request)
    entities = await carry_out(it.config, lambda: catalog.preview(load_settings(it.config), 3))
    texts = [json.dumps(json.loads(each.to_json()), indent=2, ensure_ascii=False) for each in entities]
    return page(request, "preview", it=it, texts=texts)


async def settings(request: Request) -> Response:
    it = await connector_of(request)
    rows = await carry_out(it.config, lambda: effective.in_effect(it.config))
    return page(request, "settings", it=it, rows=[row for row in rows if row.value is not None])


async def resend_page(
    request: Request, typed: Mapping[str, str] = {}, trouble: Sequence[str] = ()
) -> Response:
    it = await connector_of(request)
    can = await carry_out(it.config, lambda: _abilities(it.listing.source_type))
    return page(request, "resend", 422 if trouble else 200, it=it, can=can, typed=typed, trouble=trouble)


def shown(record: Record) -> dict[str, Any]:
    """A record for a template. `name` is the readable identity, and `identity` the form that is sent."""
    return parked.summary(record) | {"name": printable(record.identity)}


def _notice_for(request: Request, batch: Batch) -> str:
    """The key of the notice that will show the batch's outcome. A page opened without one gets a new key."""
    notices, key = console_of(request).notices, request.query_params.get("notice", "")
    return key if notices.get(key) is batch else notices.add(batch)


def _abilities(name: str) -> set[str]:
    return set() if source_type(name).trouble else acting.abilities(name)


def _record(request: Request, store: RecordStore) -> Record:
    if (record_id := whole_number(request.path_params["id"])) is None:
        raise HTTPException(404, "An id is a whole number. Choose from the list.")
    return parked.chosen(store, [record_id])[0]


ROUTES = [
    Route("/", overview),
    Route("/connectors/{name}", connector),
    Route("/connectors/{name}/parked", parked_list),
    Route("/connectors/{name}/parked/{id}", parked_message),
    Route("/connectors/{name}/parked/{id}/body", parked_body),
    Route("/connectors/{name}/search", search),
    Route("/connectors/{name}/check", probe),
    Route("/connectors/{name}/catalog", offered),
    Route("/connectors/{name}/preview", preview),
    Route("/connectors/{name}/settings", settings),
    Route("/connectors/{name}/resend", resend_page),
]
