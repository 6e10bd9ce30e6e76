"""The buttons that act on a connector. Each leads back to a page that says what came of it."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from connectors.console.context import (
    Form,
    Notice,
    carry_out,
    connector_of,
    console_of,
    form_of,
    own_config,
    whole_number,
)
from connectors.console.rendering import page, path_of, redirect
from connectors.operate import acting, parked
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.store import Record

DEADLINE = 120.0
_REPLAY_TIMEOUT = 20.0
_MOST_LINES = 20


async def act(request: Request) -> Response:
    config, form = await own_config(request), await form_of(request)

    async def work(notice: Notice) -> None:
        notice.done.append(await _act(config, form))

    return await _report(request, work, "")


async def act_on_parked(request: Request) -> Response:
    config, form = await own_config(request), await form_of(request)
    action, _, scope = form.get("action", "").partition(" ")
    if action not in ("replay", "drop"):
        raise HTTPException(400, "There is no such action. Use the page's buttons.")
    if action == "drop" and "confirmed" not in form:
        records = await carry_out(config, lambda: _chosen(config, form, scope))
        messages = list(map(parked.summary, records))
        return page(request, "drop", it=await connector_of(request), messages=messages, most=_MOST_LINES)

    async def work(notice: Notice) -> None:
        records = _chosen(config, form, scope)
        arguments: dict[str, Any] = {}
        if action == "replay":
            arguments = {"timeout": _REPLAY_TIMEOUT, "body": _corrected(config, form, records)}
        async for outcome in acting.for_each(config, records, action, **arguments):
            (notice.failed if isinstance(outcome, ExitError) else notice.done).append(str(outcome))

    return await _report(request, work, "/parked")


async def _act(config: Path, form: Form) -> str:
    sink = form.get("sink") or None
    match action := form.get("action"):
        case "retry" | "reload":
            return await acting.act(config, action)
        case "pause" | "resume":
            return await acting.act(config, action, **acting.for_sink(sink))
        case "park":
            return await acting.park_if_held(config, form.get("correlation", ""), sink)
        case "resend":
            return await acting.act(config, action, pattern=form.get("pattern", "").strip())
        case "skip":
            try:
                before = (
                    acting.moment(text) if (text := form.get("before", "").strip()) else acting.END_OF_TIME
                )
            except ValueError as error:
                raise ExitError(ExitCode.NOT_DONE, f"Nothing was skipped: {error}.") from None
            return await acting.act(config, action, before=before.isoformat())
    raise HTTPException(400, "There is no such action. Use the page's buttons.")


def _chosen(config: Path, form: Form, scope: str) -> list[Record]:
    words = " ".join(form.getlist("id")).split()
    ids = [number for number in map(whole_number, words) if number is not None]
    if len(ids) != len(words):
        raise HTTPException(400, "An id is a whole number. Choose from the list.")
    with parked.parked_store(config) as store:
        records = parked.chosen(store, None if scope == "all" else ids, form.get("sink") or None)
    if not records:
        raise ExitError(
            ExitCode.NOT_DONE, "Nothing is parked." if scope else "Tick at least one message first."
        )
    return records


def _corrected(config: Path, form: Form, records: list[Record]) -> bytes | None:
    if "body" not in form:
        return None
    with parked.parked_store(config) as store:
        original = parked.as_editable(store, records[0]) if len(records) == 1 else None
    if original is None:
        raise ExitError(ExitCode.NOT_DONE, "Correct this body with `doorstep parked replay --body`.")
    return parked.edited_body(form["body"], like=original.encode())


async def _report(request: Request, work: Callable[[Notice], Awaitable[None]], tab: str) -> Response:
    """What was done before a failure is told too."""
    console, watched, notice = console_of(request), await connector_of(request), Notice([], [])
    try:
        await carry_out(watched.config, lambda: work(notice), DEADLINE)
    except ExitError as error:
        notice.failed[:0] = error.lines
    key = console.notices.add(Notice(_shortened(notice.done), _shortened(notice.failed)))
    await console.watch.refresh(watched)
    return redirect(request, f"{path_of(watched.name)}{tab}?notice={key}")


def _shortened(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    return lines[:_MOST_LINES] + [f"And {more} more."] * (more > 0)


ROUTES = [
    Route("/connectors/{name}", act, methods=["POST"]),
    Route("/connectors/{name}/parked", act_on_parked, methods=["POST"]),
]
