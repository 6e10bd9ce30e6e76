"""The Jira source, for Cloud and Data Center: issues, with their comments and links."""

import math
from collections.abc import AsyncIterator
from datetime import datetime

from connectors.contract import CatalogEntry, Entity, Person, register
from connectors.pull import (
    ApiManifest,
    Delivery,
    Found,
    Pages,
    Row,
    Webhook,
    by_offset,
    by_token,
    by_update_time,
    moment,
    steady_rows,
)
from connectors.sources import _atlassian
from connectors.sources._atlassian import AtlassianConnector, AtlassianSettings
from connectors.sources.jira._entity import entity, person

_FOR_STAMP = "project,updated,security,comment"
_FIELDS = (
    f"{_FOR_STAMP},summary,description,status,issuetype,priority,labels,reporter,assignee,created,"
    "parent,issuelinks,attachment"
)


def _hints(delivery: Delivery) -> list[str]:
    link = delivery.json.get("issueLink") or {}
    ids = (
        (delivery.json.get("issue") or {}).get("id"),
        link.get("sourceIssueId"),
        link.get("destinationIssueId"),
    )
    return [str(int(id)) for id in ids if id]


@register
class JiraConnector(AtlassianConnector[AtlassianSettings]):
    manifest = ApiManifest(
        type="jira",
        title="Jira",
        config=AtlassianSettings,
        kinds=("issue",),
        prefixed=False,
        scope="projects",
        rate_limit=5,
        rate_limit_scope="tenant",
        request_cost=_atlassian.points,
        webhook=Webhook(
            _atlassian.SIGNATURE,
            _hints,
            dedup_key=lambda delivery: delivery.headers.get("x-atlassian-webhook-identifier"),
            sent_at=_atlassian.sent_at,
            window=_atlassian.RETRY_WINDOW,
        ),
    )

    _site = ""

    @property
    def base_url(self) -> str:
        return f"{self.settings.url}/rest/api/{3 if self.is_cloud else 2}"

    async def identify(self) -> Person:
        account = person(await self.client.json("/myself"))
        if not self._site:
            # Behind Atlassian's gateway, the configured address is not one that a browser can open.
            info = await self.client.json("/serverInfo") if self.is_cloud else {}
            self._site = info.get("baseUrl") or self.settings.url
        return account or Person("")

    async def list_catalog(self) -> list[CatalogEntry]:
        async def read(start: int) -> tuple[list[Row], bool]:
            page = await self.client.json(
                "/project/search", {"action": "browse", "startAt": start, "maxResults": 100}
            )
            return page["values"], not page.get("isLast")

        projects = await (
            steady_rows(lambda: by_offset(read)) if self.is_cloud else self.client.json("/project")
        )
        return [CatalogEntry("project", row["key"], str(int(row["id"])), row["name"]) for row in projects]

    async def fetch(self, since: datetime | None, container: CatalogEntry) -> AsyncIterator[Found]:
        async for issue, reached in self._search(since, container, _FIELDS):
            yield Found(str(int(issue["id"])), container, issue, stamp=_stamp(issue), reached=reached)

    async def list_ids(
        self, since: datetime | None, container: CatalogEntry
    ) -> AsyncIterator[tuple[str, object]]:
        async for issue, _ in self._search(since, container, _FOR_STAMP):
            yield str(int(issue["id"])), _stamp(issue)

    async def fetch_one(self, id: str) -> Found | None:
        issue = await self.client.json(f"/issue/{int(id)}", {"fields": _FIELDS, "expand": self._rendering})
        container = self.scope.get(issue["fields"]["project"]["id"])
        return Found(id, container, issue, stamp=_stamp(issue)) if container else None

    async def complete(self, found: Found) -> None:
        fields = found.data["fields"]
        embedded = fields["comment"] = fields.get("comment") or {}
        total = embedded.get("total", math.inf)  # A missing field does not mean no comments.
        # On Data Center, only the comment listing marks a service desk's internal notes.
        is_whole = total == 0 or (self.is_cloud and total <= len(embedded.get("comments", ())))
        if is_whole or not self.settings.collect.comments:
            return

        async def read(start: int) -> tuple[list[Row], bool]:
            expand = None if self.is_cloud else "renderedBody,properties"
            params = {"startAt": start, "maxResults": 100, "orderBy": "created", "expand": expand}
            page = await self.client.json(f"/issue/{found.id}/comment", params)
            return page["comments"], start + len(page["comments"]) < page["total"]

        embedded["comments"] = await steady_rows(lambda: by_offset(read))

    def normalize(self, raw: Found) -> Entity:
        return entity(raw.data, self._site or self.settings.url)

    @property
    def _rendering(self) -> str | None:
        return None if self.is_cloud else "renderedFields"

    def _search(
        self, since: datetime | None, project: CatalogEntry, fields: str
    ) -> AsyncIterator[tuple[Row, datetime | None]]:
        def listing(start: datetime | None) -> Pages:
            # JQL reads a bare number as epoch milliseconds, which avoids time zones.
            lately = f" AND updated >= {round(start.timestamp() * 1000)}" if start else ""
            jql = f"project = {project.id}{lately} ORDER BY updated ASC, key ASC"
            expand = self._rendering if fields == _FIELDS else None
            params = {"jql": jql, "fields": fields, "maxResults": 100, "expand": expand}

            async def on_cloud(token: str | None) -> tuple[list[Row], str | None]:
                page = await self.client.json("/search/jql", params | {"nextPageToken": token})
                return page["issues"], page.get("nextPageToken")

            async def on_data_center(offset: int) -> tuple[list[Row], bool]:
                page = await self.client.json("/search", params | {"startAt": offset})
                return page["issues"], offset + len(page["issues"]) < page["total"]

            return by_token(on_cloud) if self.is_cloud else by_offset(on_data_center)

        def updated(issue: Row) -> datetime | None:
            return moment(issue["fields"].get("updated"))

        return by_update_time(listing, since, updated, resolution=1 if self.is_cloud else 60)


def _stamp(issue: Row) -> object:
    fields = issue["fields"]
    updated, comments = moment(fields.get("updated")), fields.get("comment") or {}
    return updated and (updated.timestamp(), comments.get("total"), (fields.get("security") or {}).get("id"))
