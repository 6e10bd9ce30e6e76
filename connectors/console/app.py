"""The console's routes, signing in, and error pages."""

import sys
import traceback
from contextlib import suppress
from http import HTTPStatus

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from connectors.console import acts, api, pages, parked_acts, wizard
from connectors.console.context import Console, console_of, form_of
from connectors.console.gate import Gate
from connectors.console.rendering import page
from connectors.runtime.errors import ExitCode, ExitError
from gateway_client import printable

_STATUSES = {ExitCode.NOT_DONE: 409, ExitCode.CONFIG: 422, ExitCode.CREDENTIAL: 502, ExitCode.TRY_LATER: 503}
_SIGN_IN_LIMIT = 4096


def make_app(console: Console) -> ASGIApp:
    signed_in = [
        *pages.ROUTES,
        *acts.ROUTES,
        *parked_acts.ROUTES,
        *wizard.ROUTES,
        Route("/sign-out", _sign_out, methods=["POST"]),
    ]
    app = Starlette(
        routes=[
            Route("/", _sign_in, methods=["GET", "POST"]),
            Mount("/static", StaticFiles(packages=[("connectors.console", "static")])),
            Mount("/api", routes=api.ROUTES),
            Mount(console.access.base, routes=signed_in),
        ],
        exception_handlers=dict.fromkeys((HTTPException, ExitError, Exception), _explain),
    )
    app.state.console = console

    async def without_raising(scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(Exception):  # `_explain` has answered. The server would log any secret in it.
            await app(scope, receive, send)

    return Gate(without_raising, console.access)


async def _sign_in(request: Request) -> Response:
    access = console_of(request).access
    if request.method == "POST":
        if access.is_token((await form_of(request, _SIGN_IN_LIMIT)).get("token", "")):
            return access.sign_in(request)
        mistake = "That is not the token. Copy it from the file that the console named as it started."
    elif code := request.query_params.get("code"):
        if access.spend_code(code):
            return access.sign_in(request)
        mistake = "That link was used already, or is too old. Sign in with the token."
    else:
        return page(request, "sign_in", mistake="")
    return page(request, "sign_in", 401, mistake=mistake)


async def _sign_out(request: Request) -> Response:
    return console_of(request).access.sign_out(request)


async def _explain(request: Request, error: Exception) -> Response:
    is_api = request.scope["path"].startswith("/api/")
    headers = error.headers if isinstance(error, HTTPException) else None
    if isinstance(error, HTTPException):
        status, lines = error.status_code, [error.detail]
        if is_api and error.detail == HTTPStatus(status).phrase:  # Starlette's own bare error.
            lines = [f"{error.detail}. See /api/openapi.json."]
    elif isinstance(error, ExitError):
        status, lines = _STATUSES[error.code], list(error.lines)
    else:
        status, lines = 500, [_logged(error)]
    if is_api:
        response: Response = JSONResponse({"error": "\n".join(map(printable, lines))}, status)
    else:
        response = page(request, "error", status, lines=lines)
    response.headers.update(headers or {})
    return response


def _logged(error: Exception) -> str:
    """Logs an error's type and traceback, but not its text, which might hold a secret."""
    words = f"The console met an unforeseen {type(error).__name__}."
    print(words, "".join(traceback.format_tb(error.__traceback__)), sep="\n", file=sys.stderr, flush=True)
    return f"{words} Its log says where. The same command on the command line says more."
