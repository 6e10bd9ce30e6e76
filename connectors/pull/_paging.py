"""Reads a whole listing, although pages may be short, tokens faulty, and rows may move between pages."""

from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

from connectors.pull._client import Client, Params
from connectors.pull._errors import TransientError

Row = dict[str, Any]
Token = TypeVar("Token", bound=Hashable)

_MOST_EMPTY_PAGES = 100
_MOST_WALKS = 10
_KEEPS_CHANGING = "the listing keeps changing while it is read"


class Page(NamedTuple):
    rows: list[Row]
    is_last: bool


Pages = AsyncIterator[Page]


async def by_token(read: Callable[[Token | None], Awaitable[tuple[list[Row], Token | None]]]) -> Pages:
    """`read(token)` gives a page's rows and the next token. Only a missing token ends the listing."""
    token: Token | None = None
    seen: set[int] = set()
    empty = 0
    while True:
        rows, token = await read(token)
        yield Page(rows, not token)
        if not token:
            return
        empty = 0 if rows else empty + 1
        if hash(token) in seen or empty > _MOST_EMPTY_PAGES:
            raise TransientError("the source's paging goes round in circles")
        seen.add(hash(token))


def by_link(client: Client, path: str, params: Params | None = None, *, under: str | None = None) -> Pages:
    """Follows the `Link` header. The rows are the whole reply, or its value for the key `under`."""

    async def read(link: str | None) -> tuple[list[Row], str | None]:
        reply = await (client.get(link) if link else client.get(path, params))
        return reply.json[under] if under else reply.json, reply.next_link

    return by_token(read)


def by_offset(read: Callable[[int], Awaitable[tuple[list[Row], bool]]]) -> Pages:
    """`read(start)` gives the rows and whether more may follow. The offset advances by the rows received."""
    previous: list[Row] = []

    async def read_next(start: int | None) -> tuple[list[Row], int | None]:
        nonlocal previous
        rows, more = await read(start or 0)
        if len(rows) > 1 and rows == previous:
            raise TransientError("the source ignores the offset of a page")
        previous = rows
        return rows, (start or 0) + len(rows) if rows and more else None

    return by_token(read_next)


async def all_rows(pages: Pages) -> list[Row]:
    return [row async for page in pages for row in page.rows]


async def steady_rows(listing: Callable[[], Pages]) -> list[Row]:
    """Repeats a listing until two passes agree: with offsets, a deletion between pages hides a row."""
    before = None
    for _ in range(_MOST_WALKS):
        pages = [page async for page in listing()]
        rows = [row for page in pages for row in page.rows]
        ids = {row["id"] for row in rows}
        if len(pages) == 1 or (before is not None and before <= ids):
            return list({row["id"]: row for row in rows}.values())
        before = ids
    raise TransientError(_KEEPS_CHANGING)


async def by_update_time(
    listing: Callable[[datetime | None], Pages],
    since: datetime | None,
    updated: Callable[[Row], datetime | None],
    *,
    resolution: float = 1,
) -> AsyncIterator[tuple[Row, datetime | None]]:
    """Each row of `listing(since)`, oldest update first, with the time before which all have been yielded.

    An edit moves a row to the end, which shifts the others across page boundaries. So each page is a new
    query from the last time seen. Paging is used only if more than a page of rows share one time, and is
    repeated until no row has left between two passes.
    """

    def time_of(row: Row) -> float:
        moment = updated(row)
        return moment.timestamp() // resolution * resolution if moment else 0

    bound = since.timestamp() // resolution * resolution if since else 0
    given: dict[int, float] = {}
    ties_before: set[int] | None = None
    walks = 0
    while (walks := walks + 1) <= _MOST_WALKS:
        start = datetime.fromtimestamp(bound, UTC) if bound else None
        ties: set[int] = set()
        ahead, pages = None, 0
        async for page in listing(start):
            pages += 1
            for row in page.rows:
                version, at = hash((row["id"], updated(row))), time_of(row)
                if at <= bound:
                    ties.add(version)
                if version not in given:
                    given[version] = at
                    yield row, start
            # Use the last few rows: one row's time can be newer than its position in a search index.
            end = min(map(time_of, page.rows[-1 - len(page.rows) // 20 :]), default=0)
            if end > bound and not page.is_last:
                ahead = end
                break
        if pages > 1 and not (ties_before is not None and ties_before <= ties):
            ties_before = ties
        elif ahead is None:
            return
        else:
            bound, ties_before, walks = ahead, None, 0
            given = {version: at for version, at in given.items() if at >= bound - resolution}
    raise TransientError(_KEEPS_CHANGING)
