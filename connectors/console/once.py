"""A form that is sent twice, as by a double click, is carried out once and gets the same answer twice."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from connectors.console.context import Form, console_of, form_of

Handler = Callable[[Request, Form], Coroutine[Any, Any, Response]]


def form_route(path: str, handler: Handler) -> Route:
    return Route(path, _once(handler), methods=["POST"])


def _once(handler: Handler) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        form, answers = await form_of(request), console_of(request).answers
        # Each page load gets a new `once`, so the same button on a later page is a new action.
        if "once" not in form:
            return await handler(request, form)
        key = hashlib.sha256(ascii((request.url.path, form.multi_items())).encode()).hexdigest()
        answer = answers.get(key)
        if not answer or (answer.done() and answer.exception()):
            answers.put(key, answer := asyncio.create_task(handler(request, form)))
        return await asyncio.shield(answer)

    return endpoint
