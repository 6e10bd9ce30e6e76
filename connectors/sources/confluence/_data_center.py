"""Confluence Data Center."""

from collections.abc import AsyncIterator
from datetime import datetime
from functools import partial
from urllib.parse import parse_qs, urlsplit

from connectors.contract import Attachment, CatalogEntry, Comment, Person
from connectors.pull import Params, Row, by_offset, by_token, moment, steady_rows
from connectors.sources.confluence._edition import KINDS, Change, Document, Edition
from connectors.sources.confluence._storage import markdown


class DataCenter(Edition):
    async def spaces(self) -> list[CatalogEntry]:
        spaces = await self._rows("/rest/api/space", {})
        return [CatalogEntry("space", space["key"], str(space["id"]), space["name"]) for space in spaces]

    async def changes(self, since: datetime | None, space: CatalogEntry) -> list[Change]:
        if since:
            return list(map(_change, await self.changed_lately(", ".join(KINDS), since, space, "version")))

        async def scan(kind: str, cursor: str | None) -> tuple[list[Row], str | None]:
            params = {
                "spaceKey": space.name,
                "type": kind,
                "expand": "version",
                "limit": 100,
                "cursor": cursor,
            }
            page = await self.client.json("/rest/api/content/scan", params)
            query = parse_qs(urlsplit(page.get("_links", {}).get("next", "")).query)
            return page["results"], page.get("nextCursor") or query.get("cursor", [None])[0]

        return [
            _change(row)
            for kind in KINDS
            async for page in by_token(partial(scan, kind))
            for row in page.rows
        ]

    async def search(self, cql: str, expand: str) -> list[Row]:
        return await self._rows("/rest/api/content/search", {"cql": cql, "expand": expand})

    async def document(self, kind: str, id: str) -> Document:
        expand = "body.storage,version,history,space,ancestors,metadata.labels"
        row = await self.client.json(f"/rest/api/content/{id}", {"expand": expand})
        ancestors = [ancestor["id"] for ancestor in row.get("ancestors") or ()]
        return Document(
            kind=row["type"],
            space_id=str(row["space"]["id"]),
            title=row["title"],
            storage=row["body"]["storage"]["value"],
            status=row["status"],
            version=row["version"]["number"],
            url=self.base_url + row["_links"]["webui"],
            author=_person(row.get("history", {}).get("createdBy")),
            created=moment(row.get("history", {}).get("createdDate")),
            updated=moment(row["version"]["when"]),
            labels=[label["name"] for label in row.get("metadata", {}).get("labels", {}).get("results", ())],
            parent=("page", ancestors[-1]) if ancestors else None,
            ancestors=ancestors,
        )

    async def comments(self, kind: str, id: str) -> list[Comment]:
        params = {"depth": "all", "expand": "body.storage,version,history,ancestors"}
        return [
            Comment(
                id=row["id"],
                body=markdown(row["body"]["storage"]["value"]),
                author=_person(row.get("history", {}).get("createdBy") or row["version"].get("by")),
                created=moment(row.get("history", {}).get("createdDate")),
                updated=moment(row["version"]["when"]),
                parent=row["ancestors"][-1]["id"] if row.get("ancestors") else None,
            )
            for row in await self._rows(f"/rest/api/content/{id}/child/comment", params)
        ]

    async def attachments(self, kind: str, id: str) -> list[Attachment]:
        return [
            Attachment(
                row["title"],
                self.base_url + row["_links"]["download"],
                *map(row.get("extensions", {}).get, ("mediaType", "fileSize")),
            )
            for row in await self._rows(f"/rest/api/content/{id}/child/attachment", {})
        ]

    async def ancestors(self, document: Document) -> AsyncIterator[str]:
        for id in document.ancestors or ():
            yield id

    async def _rows(self, path: str, params: Params) -> list[Row]:
        async def read(start: int) -> tuple[list[Row], bool]:
            # The next link only says that there may be more: its own offset is wrong after a capped page.
            page = await self.client.json(path, {**params, "start": start, "limit": 100})
            return page["results"], "next" in page.get("_links", {})

        return await steady_rows(lambda: by_offset(read))


def _change(row: Row) -> Change:
    return Change(
        datetime.fromisoformat(row["version"]["when"]), row["type"], row["id"], row["version"]["number"]
    )


def _person(user: Row | None) -> Person | None:
    return (
        Person(user.get("userKey") or user.get("username") or "", user.get("displayName")) if user else None
    )
