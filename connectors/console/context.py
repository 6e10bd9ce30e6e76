"""What the console's handlers share, and how they read a request."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, overload
from urllib.parse import parse_qsl

from starlette.datastructures import ImmutableMultiDict
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from connectors.console.access import Access
from connectors.console.batch import Batch
from connectors.console.recent import Recent
from connectors.operate.aside import within
from connectors.operate.configuring.probing import DEADLINE
from connectors.operate.configuring.proposal import Proposal
from connectors.operate.inspecting.watch import Watch, Watched
from connectors.runtime.errors import explained_errors
from connectors.runtime.store import Record

T = TypeVar("T")
Form = ImmutableMultiDict[str, str]

BODY_LIMIT = 1024 * 1024
MOST_DRAFTS = 32
_BODY_DEADLINE = 30.0


@dataclass(frozen=True)
class Notice:
    """The outcome of an action, shown on the page that follows."""

    done: list[str]
    failed: list[str]


class Console:
    def __init__(self, folder: Path, access: Access) -> None:
        self.folder = folder
        self.access = access
        self.protected = [access.token_file]
        self.watch = Watch(folder)
        self.drafts = Recent[Proposal](most=MOST_DRAFTS, lifetime=3600)
        self.notices = Recent[Notice | Batch](most=32, lifetime=600)
        self.answers = Recent[asyncio.Task[Response]](most=32, lifetime=600)
        self.corrections = Recent[str](most=MOST_DRAFTS, lifetime=3600)
        """Corrected bodies, kept so that the operator can edit them again if the sink refuses them."""
        self.listings = Recent[frozenset[str]](most=8, lifetime=3600)
        """The names that each confirmation of a skip or a resend has listed."""
        self.batches: dict[str, Batch] = {}
        """Each connector's latest batch."""

    def batch_under_way(self, name: str) -> Batch | None:
        batch = self.batches.get(name)
        return batch if batch and batch.is_under_way else None


def correction_key(config: Path, record: Record) -> str:
    return f"{config}:{record.id}:{record.correlation}"


def console_of(request: Request) -> Console:
    console: Console = request.app.state.console
    return console


async def connector_of(request: Request) -> Watched:
    console, name = console_of(request), request.path_params["name"]
    if not (watched := await console.watch.find(name)):
        raise HTTPException(404, f"{console.folder} has no connector named {name}. See the overview.")
    return watched


async def own_config(request: Request) -> Path:
    """The connector's config, for a handler that uses its state. Refuses if another connector shares that."""
    watched = await connector_of(request)
    if watched.clash:
        raise HTTPException(409, watched.clash)
    return watched.config


@overload
async def carry_out(config: Path, work: Callable[[], Awaitable[T]], deadline: float = DEADLINE) -> T: ...
@overload
async def carry_out(config: Path, work: Callable[[], T], deadline: float = DEADLINE) -> T: ...
async def carry_out(config: Path, work: Callable[[], Any], deadline: float = DEADLINE) -> Any:
    with explained_errors(config):
        return await within(deadline, work)


async def body_of(request: Request, limit: int = BODY_LIMIT) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_DEADLINE):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise HTTPException(413, f"The request is over {limit // 1024} KiB. Send less.")
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The request did not arrive whole. Send it again.") from None
    return bytes(body)


async def form_of(request: Request, limit: int = BODY_LIMIT) -> Form:
    return Form(parse_qsl((await body_of(request, limit)).decode(errors="replace"), keep_blank_values=True))


def whole_number(text: str) -> int | None:
    """Parses a number small enough for SQLite, or returns None."""
    return int(text) if text.isdecimal() and len(text) < 19 else None
