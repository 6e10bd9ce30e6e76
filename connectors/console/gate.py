"""The host, origin and sign-in checks on every request, and the security headers on every response."""

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from connectors.console.access import Access

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Gate:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        access, path = self._access, request.scope["path"]
        is_api = path.startswith("/api/")

        def refused(status: int, words: str) -> Response:
            headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
            if is_api:
                return JSONResponse({"error": words}, status, headers)
            return PlainTextResponse(words, status)

        if not access.is_our_host(request):
            return refused(421, "The console does not go by this name. Start it with --host NAME.")
        host, origin = request.headers["host"], request.headers.get("origin")
        needs_origin = origin is not None or not (is_api or request.method in ("GET", "HEAD"))
        if needs_origin and origin not in (f"http://{host}", f"https://{host}"):
            return refused(
                403, "This request came from outside the console's pages. A proxy must pass Host on as it is."
            )
        if is_api:
            words = "Send the console's token as `Authorization: Bearer TOKEN`."
            return None if access.has_token(request) else refused(401, words)
        is_public = path == "/" or path.startswith("/static/")
        if is_public or (path.startswith(f"{access.base}/") and access.is_signed_in(request)):
            return None
        return RedirectResponse("/", 303)
