"""Renders templates into pages, with every value escaped."""

import re
import secrets
from datetime import datetime
from typing import Any
from urllib.parse import quote

import jinja2
from jinja2.runtime import Context
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from connectors.console.charts import chart
from connectors.console.context import console_of
from connectors.console.remedies import prose
from connectors.operate.describing.toml_text import toml_value
from connectors.operate.figures import buffer_use, progress_of
from connectors.operate.inspecting.parked import sink_label
from connectors.operate.inspecting.status import all_held
from connectors.operate.lineage import legible
from connectors.operate.times import age, local_time
from connectors.runtime.snapshot import Held, Snapshot
from gateway_client import printable


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    console = console_of(request)
    # The base path is half of the credential, so only a page below it may reveal it.
    base = console.access.base if request.scope["path"].startswith(f"{console.access.base}/") else ""
    notice = console.notices.get(request.query_params.get("notice", "")) if base else None
    once = Markup('<input type="hidden" name="once" value="%s">') % secrets.token_urlsafe(12)
    html = _templates.get_template(f"{template}.html").render(base=base, notice=notice, once=once, **values)
    return HTMLResponse(html.encode(errors="backslashreplace"), status)


def redirect(request: Request, path: str) -> Response:
    return RedirectResponse(console_of(request).access.base + path, 303)


def path_of(name: str) -> str:
    return f"/connectors/{quote(name, safe='')}"


def _visible(value: object) -> object:
    """Escapes control characters and those that reverse the text's direction, as the command line does."""
    if isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable():
        return re.sub(r"[^\n\t]+", lambda run: printable(run[0]), value.replace("\r\n", "\n"))
    return "" if value is None else value


@jinja2.pass_context
def _prose(context: Context, text: str) -> Markup:
    return prose(str(_visible(text)), is_draft="proposal" in context)


def _is_in_state(held: Held, now: Snapshot) -> bool:
    """Whether a stopped connector has the held message itself: in a sink's buffer, or as a safety copy."""
    return (
        any(sink.waiting for sink in now.sinks if sink.name == held.sink)
        if held.sink
        else bool(now.safety_copies)
    )


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _clock(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M:%S.%f}"[:-3]


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("connectors.console"),
    autoescape=True,
    finalize=_visible,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    age=age,
    all_held=all_held,
    buffer_use=buffer_use,
    chart=chart,
    clock=_clock,
    is_in_state=_is_in_state,
    legible=legible,
    local_time=local_time,
    number=_number,
    path=path_of,
    progress=progress_of,
    prose=_prose,
    sink_label=sink_label,
    toml=toml_value,
)
