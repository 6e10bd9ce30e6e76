"""The console's routes, signing in, and what becomes of an error."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from connectors.console import acts, api, pages, wizard
from connectors.console.context import Console, console_of, form_of
from connectors.console.gate import Gate
from connectors.console.rendering import page
from connectors.runtime.errors import ExitCode, ExitError
from gateway_client import printable

_STATUSES = {ExitCode.NOT_DONE: 409, ExitCode.CONFIG: 422, ExitCode.CREDENTIAL: 502, ExitCode.TRY_LATER: 503}


def make_app(console: Console) -> ASGIApp:
    signed_in = [*pages.ROUTES, *acts.ROUTES, *wizard.ROUTES, Route("/sign-out", _sign_out, methods=["POST"])]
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
    return Gate(app, console.access)


async def _sign_in(request: Request) -> Response:
    access = console_of(request).access
    if request.method == "POST":
        if access.is_token((await form_of(request)).get("token", "")):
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
    if isinstance(error, HTTPException):
        status, lines = error.status_code, [error.detail]
    elif isinstance(error, ExitError):
        status, lines = _STATUSES[error.code], list(error.lines)
    else:  # Its words might hold a secret.
        status, lines = (
            500,
            [f"The console met an unforeseen {type(error).__name__}. Its log has the details."],
        )
    if request.scope["path"].startswith("/api/"):
        return JSONResponse({"error": "\n".join(map(printable, lines))}, status)
    return page(request, "error", status, lines=lines)
