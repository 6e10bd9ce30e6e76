"""The buttons that replay, correct or drop parked messages."""

from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from connectors.console.batch import Batch
from connectors.console.context import (
    Form,
    Notice,
    carry_out,
    connector_of,
    console_of,
    correction_key,
    own_config,
    whole_number,
)
from connectors.console.once import form_route
from connectors.console.pages import shown
from connectors.console.rendering import page, path_of, redirect
from connectors.operate.inspecting import parked
from connectors.runtime.errors import ExitError, not_done
from connectors.runtime.store import Record

_REPLAY_TIMEOUT = 60.0
_WAIT_FOR_OUTCOME = 5.0
"""Seconds to wait for a batch's outcome, before the page shows its progress instead."""


async def act_on_parked(request: Request, form: Form) -> Response:
    config, it, console = await own_config(request), await connector_of(request), console_of(request)
    action, _, scope = form.get("action", "").partition(" ")
    if action not in ("replay", "drop", "restore", "stop"):
        raise HTTPException(400, "There is no such action. Use the page's buttons.")
    here = f"{path_of(it.name)}/parked"

    def tell(notice: Notice | Batch, path: str = here) -> Response:
        return redirect(request, f"{path}?notice={console.notices.add(notice)}")

    if action == "stop":
        if batch := console.batches.get(it.name):
            batch.is_stopping = True
        return tell(batch) if batch else redirect(request, here)
    try:
        records = await carry_out(config, lambda: _chosen(config, form, scope))
        body = await carry_out(config, lambda: _corrected(config, form, records))
    except ExitError as error:
        return tell(Notice([], list(error.lines)))
    key, its_page = correction_key(config, records[0]), f"{here}/{records[0].id}"
    if body is not None and action != "restore":
        console.corrections.put(key, body.decode())
    elif "body" in form:
        console.corrections.pop(key)
    if action == "restore":
        return redirect(request, its_page)
    if action == "drop" and "confirmed" not in form:
        return page(request, "drop", it=it, messages=list(map(shown, records)))
    if console.batch_under_way(it.name):
        return tell(Notice([], ["That was not begun, since another replay or drop was under way."]))
    arguments = {"timeout": _REPLAY_TIMEOUT, "body": body} if action == "replay" else {}
    batch = console.batches[it.name] = Batch(config, records, action, **arguments)
    await batch.wait(_WAIT_FOR_OUTCOME)
    await console.watch.refresh(it)
    is_correcting = (
        body is not None and batch.failed and await carry_out(config, lambda: _is_parked(config, records[0]))
    )
    return tell(batch, its_page if is_correcting else here)


def _chosen(config: Path, form: Form, scope: str) -> list[Record]:
    words = " ".join(form.getlist("id")).split()
    ids = [number for number in map(whole_number, words) if number is not None]
    if len(ids) != len(words):
        raise HTTPException(400, "An id is a whole number. Choose from the list.")
    with parked.parked_store(config) as store:
        records = parked.chosen(store, None if scope == "all" else ids, form.get("sink") or None)
    if not records:
        raise not_done("Nothing is parked." if scope else "Tick at least one message first.")
    return records


def _corrected(config: Path, form: Form, records: list[Record]) -> bytes | None:
    """The edited body, or None if the text box still holds the original."""
    if "body" not in form:
        return None
    with parked.parked_store(config) as store:
        original = parked.as_editable(store, records[0]) if len(records) == 1 else None
    if original is None:
        raise not_done("Correct this body with `doorstep parked replay --body`.")
    body = parked.edited_body(form["body"], like=original.encode())
    return None if body == original.encode() else body


def _is_parked(config: Path, record: Record) -> bool:
    with parked.parked_store(config) as store:
        return any(each.id == record.id for each in parked.chosen(store, None))


ROUTES = [form_route("/connectors/{name}/parked", act_on_parked)]
