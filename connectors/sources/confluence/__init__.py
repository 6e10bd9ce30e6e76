"""The Confluence source, for Cloud and Data Center: pages and blog posts, with their comments."""

from collections.abc import AsyncIterator
from datetime import datetime
from functools import cached_property

from connectors.contract import Access, CatalogEntry, Entity, Link, PageFields, Period, Person, register
from connectors.pull import ApiManifest, Delivery, Found, NotFoundError, Reply, Touched, Webhook
from connectors.sources import _atlassian
from connectors.sources._atlassian import AtlassianConnector, AtlassianSettings
from connectors.sources.confluence._cloud import Cloud
from connectors.sources.confluence._data_center import DataCenter
from connectors.sources.confluence._edition import KINDS, Document, Edition
from connectors.sources.confluence._storage import markdown

_WHO_AM_I = "/rest/api/user/current"


class ConfluenceSettings(AtlassianSettings):
    sweep_interval: Period = 7 * 86400
    """How often every page is read again, to find deletions, new restrictions and removed comments."""


def _hints(delivery: Delivery) -> list[str]:
    payload = delivery.json
    holder = (
        (payload.get("comment") or {}).get("parent") or payload.get("attachedTo") or payload.get("content")
    )
    named = [("page", payload.get("page")), ("blogpost", payload.get("blog"))]
    if holder:
        named.append(("blogpost" if "blog" in str(holder.get("contentType")) else "page", holder))
    return [f"{kind}/{int(content['id'])}" for kind, content in named if content]


@register
class ConfluenceConnector(AtlassianConnector[ConfluenceSettings]):
    manifest = ApiManifest(
        type="confluence",
        title="Confluence",
        config=ConfluenceSettings,
        kinds=("page", "blogpost"),
        scope="spaces",
        rate_limit=5,
        rate_limit_scope="tenant",
        request_cost=_atlassian.points,
        default_authority="high",
        webhook=Webhook(
            _atlassian.SIGNATURE, _hints, sent_at=_atlassian.sent_at, window=_atlassian.RETRY_WINDOW
        ),
    )

    @property
    def base_url(self) -> str:
        url = self.settings.url
        return f"{url.removesuffix('/wiki')}/wiki" if self.is_cloud else url

    def check_reply(self, reply: Reply) -> None:
        super().check_reply(reply)
        if reply.url.path.endswith(_WHO_AM_I) and (
            reply.status == 403 or (reply.status == 200 and reply.json.get("type") == "anonymous")
        ):
            raise self.denied(reply)

    async def identify(self) -> Person:
        user = await self.client.json(_WHO_AM_I)
        return Person(user.get("accountId") or user.get("userKey") or "", user.get("displayName"))

    async def list_catalog(self) -> list[CatalogEntry]:
        self._edition.forget()
        return await self._edition.spaces()

    async def fetch(self, since: datetime | None, container: CatalogEntry) -> AsyncIterator[Found | Touched]:
        if since:  # A new comment or attachment does not change its page's version.
            rows = await self._edition.changed_lately(
                "comment, attachment", since, container, "version,container"
            )
            for row in rows:
                holder = row["container"]
                if holder["type"] in KINDS and datetime.fromisoformat(row["version"]["when"]) >= since:
                    yield Touched(f"{holder['type']}/{int(holder['id'])}")
        changes = await self._edition.changes(since, container)
        if not self.is_cloud:
            await self.identify()  # A revoked token would have listed nothing, without an error.
        for when, kind, id, version in sorted(changes):
            is_old = since is not None and when < since
            yield Found(f"{kind}/{int(id)}", container, {}, stamp=version, reached=when, quiet=is_old)

    async def list_ids(
        self, since: datetime | None, container: CatalogEntry
    ) -> AsyncIterator[tuple[str, object]]:
        """Gives no stamps, since no listing shows a new restriction or a removed comment."""
        async for found in self.fetch(since, container):
            yield found.id, None

    async def fetch_one(self, id: str) -> Found | None:
        kind, number = id.split("/")
        document = await self._edition.document(kind, number)
        container = self.scope.get(document.space_id)
        if not container or document.kind != kind or document.status not in ("current", "archived"):
            return None
        return Found(id, container, {"document": document}, stamp=document.version)

    async def complete(self, found: Found) -> None:
        if not found.data:
            if not (whole := await self.fetch_one(found.id)):
                raise NotFoundError("it has gone since it was listed")
            found.container, found.data, found.stamp = whole.container, whole.data, whole.stamp
        data, collect, edition = found.data, self.settings.collect, self._edition
        kind, number = found.id.split("/")
        data["audience"] = await edition.audience(number, data["document"])
        is_wanted = self.settings.include_restricted or not data["audience"]
        data["comments"] = await edition.comments(kind, number) if is_wanted and collect.comments else []
        data["attachments"] = (
            await edition.attachments(kind, number) if is_wanted and collect.attachments else []
        )

    def normalize(self, raw: Found) -> Entity:
        document: Document = raw.data["document"]
        return Entity(
            id=raw.id,
            kind=document.kind,
            title=document.title,
            body=markdown(document.storage),
            url=document.url,
            author=document.author,
            created=document.created,
            updated=document.updated,
            comments=sorted(raw.data["comments"], key=lambda comment: int(comment.id)),
            attachments=sorted(raw.data["attachments"], key=lambda attachment: attachment.name),
            links=[Link("parent", "/".join(document.parent))] if document.parent else [],
            fields=PageFields(
                status=document.status, version=document.version, labels=sorted(document.labels)
            ),
            access=Access(restricted=bool(raw.data["audience"]), audience=raw.data["audience"]),
        )

    @cached_property
    def _edition(self) -> Edition:
        return (Cloud if self.is_cloud else DataCenter)(self.client, self.base_url)
