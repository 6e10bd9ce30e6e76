"""The buttons that act on a connector. Each redirects to a page that shows the outcome."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from connectors.console.context import Form, Notice, carry_out, connector_of, console_of, own_config
from connectors.console.once import form_route
from connectors.console.pages import resend_page
from connectors.console.rendering import page, path_of, redirect
from connectors.operate import acting, notifying
from connectors.operate.checking import catalog
from connectors.runtime.errors import ExitError, not_done
from connectors.runtime.settings import load_settings

DEADLINE = 120.0


async def act(request: Request, form: Form) -> Response:
    config, sink = await own_config(request), form.get("sink") or None
    match action := form.get("action"):
        case "retry" | "reload":
            return await _report(request, lambda: acting.act(config, action))
        case "pause" | "resume":
            return await _report(request, lambda: acting.act(config, action, **acting.for_sink(sink)))
        case "park":
            return await _report(
                request, lambda: acting.park_if_held(config, form.get("correlation", ""), sink)
            )
        case "notify":
            return await _report(request, lambda: _test_notice(config))
        case "resend" | "skip" | "skip all":
            try:
                return await _resend_or_skip(request, config, form)
            except ExitError as error:
                return await resend_page(request, form, error.lines)
    raise HTTPException(400, "There is no such action. Use the page's buttons.")


async def _resend_or_skip(request: Request, config: Path, form: Form) -> Response:
    """Acts only after the operator has confirmed the list. If that has gained a name, it asks again."""
    if form["action"] == "resend":
        action, asked = "resend", {"pattern": (pattern := form.get("pattern", "").strip())}
        names = await carry_out(
            config, lambda: catalog.would_resend(load_settings(config), pattern), DEADLINE
        )
        nothing = f"Nothing that was kept, skipped or archived matches {pattern!r}."
    else:
        action, asked = "skip", {"before": (before := _moment(form)).isoformat()}
        names = await carry_out(config, lambda: catalog.would_skip(load_settings(config), before), DEADLINE)
        nothing = "Nothing that waits is as old as that." if form["action"] == "skip" else "Nothing waits."
    if names == []:
        raise not_done(nothing)
    listings, found = console_of(request).listings, frozenset(names or ())
    # Names may drop out, or a backlog that is being delivered could never be skipped.
    if (listed := listings.pop(form.get("confirmed", ""))) is not None and found <= listed:
        return await _report(request, lambda: acting.act(config, action, **asked))
    it, again = await connector_of(request), "confirmed" in form
    return page(
        request,
        "confirm",
        it=it,
        action=action,
        asked=asked,
        names=names,
        listing=listings.add(found),
        again=again,
    )


def _moment(form: Form) -> datetime:
    try:
        return (
            datetime.now(UTC)
            if form["action"] == "skip all"
            else acting.moment(form.get("before", "").strip())
        )
    except ValueError as error:
        raise not_done(f"Nothing was skipped: {error}.") from None


async def _test_notice(config: Path) -> str:
    outcomes = notifying.send_test(config)
    if all(outcomes.values()):
        return f"A test notice went to {', '.join(outcomes)}."
    refused = "not taken. Check the URL, its login and its host."
    raise not_done(
        "\n".join(f"{label}: {'sent.' if is_sent else refused}" for label, is_sent in outcomes.items())
    )


async def _report(request: Request, work: Callable[[], Awaitable[str]]) -> Response:
    console, watched = console_of(request), await connector_of(request)
    try:
        notice = Notice([await carry_out(watched.config, work, DEADLINE)], [])
    except ExitError as error:
        notice = Notice([], list(error.lines))
    await console.watch.refresh(watched)
    return redirect(request, f"{path_of(watched.name)}?notice={console.notices.add(notice)}")


ROUTES = [form_route("/connectors/{name}", act)]
