"""Operations that describe themselves, from their docstrings and annotations."""

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any, get_type_hints

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from connectors.console.context import body_of


class Error(BaseModel):
    error: str


@dataclass
class Operation:
    """One API endpoint. Its handler takes the request, and the parsed `body` if it declares one."""

    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]

    @cached_property
    def shapes(self) -> dict[str, TypeAdapter[Any]]:
        hints = get_type_hints(self.handler)
        return {name: TypeAdapter(hints[name]) for name in ("body", "return") if name in hints}

    def route(self) -> Route:
        return Route(self.path, self._respond, methods=[self.method])

    async def _respond(self, request: Request) -> Response:
        bodies = []
        if shape := self.shapes.get("body"):
            try:
                bodies.append(shape.validate_json(await body_of(request)))
            except ValidationError as invalid:
                first = invalid.errors(include_input=False)[0]
                where = ".".join(map(str, ("body", *first["loc"][:2])))
                raise HTTPException(400, f"{where}: {first['msg']}. See /api/openapi.json.") from None
        result = await self.handler(request, *bodies)
        # Unlike pydantic's own writer, json can carry a name that was not UTF-8.
        text = json.dumps(self.shapes["return"].dump_python(result), default=to_jsonable_python)
        return Response(text, media_type="application/json")


def description(operations: Sequence[Operation]) -> dict[str, Any]:
    shapes: list[Any] = [
        ((number, name), "validation", shape)
        for number, operation in enumerate(operations)
        for name, shape in (operation.shapes | {"error": TypeAdapter(Error)}).items()
    ]
    schemas, shared = TypeAdapter.json_schemas(shapes, ref_template="#/components/schemas/{model}")

    def content(number: int, name: str) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schemas[(number, name), "validation"]}}}

    paths: dict[str, Any] = {}
    for number, operation in enumerate(operations):
        described: dict[str, Any] = {
            "operationId": operation.handler.__name__,
            "summary": operation.handler.__doc__,
            "parameters": [
                {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
                for name in re.findall(r"{(\w+)}", operation.path)
            ],
            "responses": {
                "200": {"description": "The answer.", **content(number, "return")},
                "default": {"description": "The cause, and the remedy.", **content(number, "error")},
            },
        }
        if "body" in operation.shapes:
            described["requestBody"] = {"required": True, **content(number, "body")}
        paths.setdefault(f"/api{operation.path}", {})[operation.method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "Doorstep console", "version": version("doorstep")},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "schemas": shared["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
