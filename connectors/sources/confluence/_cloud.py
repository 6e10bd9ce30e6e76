"""Confluence Cloud."""

from collections.abc import AsyncIterator
from datetime import datetime
from urllib.parse import parse_qs, urlsplit

from connectors.contract import Attachment, CatalogEntry, Comment, Person
from connectors.pull import Client, Pages, Params, RefusedError, Row, all_rows, by_token, moment
from connectors.sources.confluence._edition import KINDS, Change, Document, Edition
from connectors.sources.confluence._storage import markdown

_MOST_NAMES = 10_000
_DEEPEST = 200
_WITH_BODY = {"body-format": "storage"}


class Cloud(Edition):
    def __init__(self, client: Client, base_url: str) -> None:
        super().__init__(client, base_url)
        self._names: dict[str, str | None] = {}

    async def spaces(self) -> list[CatalogEntry]:
        spaces = await all_rows(self._pages("/api/v2/spaces"))
        return [CatalogEntry("space", space["key"], space["id"], space["name"]) for space in spaces]

    async def changes(self, since: datetime | None, space: CatalogEntry) -> list[Change]:
        changes = []
        for kind in KINDS:
            # The API cannot filter by time, so list newest first and stop at `since`.
            async for page in self._pages(
                f"/api/v2/{kind}s", {"space-id": space.id, "sort": "-modified-date"}
            ):
                versions = ((row["id"], row["version"]) for row in page.rows)
                found = [
                    Change(datetime.fromisoformat(v["createdAt"]), kind, id, v["number"])
                    for id, v in versions
                ]
                changes += [change for change in found if not since or change.when >= since]
                if since and found and found[-1].when < since:
                    break
        return changes

    async def search(self, cql: str, expand: str) -> list[Row]:
        return await all_rows(self._pages("/rest/api/content/search", {"cql": cql, "expand": expand}))

    async def document(self, kind: str, id: str) -> Document:
        row = await self.client.json(f"/api/v2/{kind}s/{id}", {**_WITH_BODY, "include-labels": "true"})
        return Document(
            kind=kind,
            space_id=row["spaceId"],
            title=row["title"],
            storage=row["body"]["storage"]["value"],
            status=row["status"],
            version=row["version"]["number"],
            url=row["_links"].get("base", self.base_url) + row["_links"]["webui"],
            author=await self._person(row.get("authorId")),
            created=moment(row.get("createdAt")),
            updated=moment(row["version"]["createdAt"]),
            labels=[label["name"] for label in (row.get("labels") or {}).get("results", ())],
            parent=_parent(row),
        )

    async def comments(self, kind: str, id: str) -> list[Comment]:
        comments = []
        for place in ("footer-comments", "inline-comments"):
            waiting: list[tuple[str, str | None]] = [(f"/api/v2/{kind}s/{id}/{place}", None)]
            while waiting:
                path, parent = waiting.pop()
                for row in await all_rows(self._pages(path, _WITH_BODY)):
                    comment = Comment(
                        id=row["id"],
                        body=markdown(row["body"]["storage"]["value"]),
                        author=await self._person(row["version"].get("authorId")),
                        updated=moment(row["version"]["createdAt"]),
                        parent=parent,
                    )
                    comments.append(comment)
                    waiting.append((f"/api/v2/{place}/{int(row['id'])}/children", row["id"]))
        return comments

    async def attachments(self, kind: str, id: str) -> list[Attachment]:
        # The link that Cloud advertises refuses API tokens.
        below = f"{self.base_url}/rest/api/content/{id}/child/attachment"
        return [
            Attachment(
                row["title"], f"{below}/{row['id']}/download", row.get("mediaType"), row.get("fileSize")
            )
            for row in await all_rows(self._pages(f"/api/v2/{kind}s/{id}/attachments"))
        ]

    async def ancestors(self, document: Document) -> AsyncIterator[str]:
        parent = document.parent
        for _ in range(_DEEPEST):
            if not parent:
                return
            kind, id = parent
            yield id
            parent = _parent(await self.client.json(f"/api/v2/{kind}s/{id}"))
        raise RefusedError("its ancestors have no end")

    def _pages(self, path: str, params: Params | None = None) -> Pages:
        """Takes only the cursor from a next link, since the link's path lacks any gateway's prefix."""

        async def read(cursor: str | None) -> tuple[list[Row], str | None]:
            page = await self.client.json(path, {**(params or {}), "limit": 250, "cursor": cursor})
            link = page.get("_links", {}).get("next")
            return page["results"], link and parse_qs(urlsplit(link).query)["cursor"][0]

        return by_token(read)

    async def _person(self, id: str | None) -> Person | None:
        if id and id not in self._names:
            try:
                users = (await self.client.json("/rest/api/user/bulk", {"accountId": id}))["results"]
            except RefusedError:
                users = []  # The account may not see profiles.
            if len(self._names) >= _MOST_NAMES:
                self._names.clear()
            self._names[id] = users[0].get("displayName") if users else None
        return Person(id, self._names[id]) if id else None


def _parent(row: Row) -> tuple[str, str] | None:
    kind = row.get("parentType") or "page"
    return (kind if kind.isalpha() else "page", str(int(row["parentId"]))) if row.get("parentId") else None
