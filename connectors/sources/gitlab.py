"""The GitLab source: issues and merge requests, with their notes."""

import re
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime
from functools import partial
from urllib.parse import unquote

from connectors.contract import (
    Access,
    Attachment,
    CatalogEntry,
    ChangeFields,
    Comment,
    Context,
    Entity,
    IssueFields,
    Person,
    Url,
    register,
)
from connectors.pull import (
    STANDARD_WEBHOOKS,
    ApiConnector,
    ApiManifest,
    ApiSettings,
    Delivery,
    Found,
    Pages,
    RefusedError,
    Reply,
    Row,
    StaticToken,
    Webhook,
    all_rows,
    by_link,
    by_update_time,
    moment,
    steady_rows,
)

_KINDS = ("issue", "merge_request")
_FEATURES = {"issue": ("issues",), "merge_request": ("merge_requests", "repository")}
"""The project features that each kind needs. Any can be members-only, even in a public project."""
_GUEST = 10
_UPLOAD = re.compile(r"\]\(/uploads/([0-9a-f]{32})/([^\s)/]+)")

_Listed = tuple[Row, datetime | None]


class GitLabSettings(ApiSettings):
    url: Url = "https://gitlab.com"
    """The site's address."""


def _hints(delivery: Delivery) -> list[str]:
    """Ignores a group hook's events about members, which have no kind, and epics, which have no project."""
    payload = delivery.json
    subjects = {kind: payload.get(kind) for kind in _KINDS}
    if (kind := payload.get("object_kind", "").replace("work_item", "issue")) in _KINDS:
        subjects[kind] = payload["object_attributes"]
    return [
        f"{int(project)}/{kind}s/{int(row['iid'])}"
        for kind, row in subjects.items()
        if row and (project := row.get("target_project_id") or row.get("project_id"))
    ]


@register
class GitLabConnector(ApiConnector[GitLabSettings]):
    manifest = ApiManifest(
        type="gitlab",
        title="GitLab",
        config=GitLabSettings,
        kinds=("issue", "merge_request"),
        scope="projects",
        rate_limit_scope="account_token",
        webhook=Webhook(
            # With a signing token, an unsigned call is refused.
            lambda secret: (
                STANDARD_WEBHOOKS if secret.startswith("whsec_") else StaticToken("x-gitlab-token")
            ),
            _hints,
            dedup_key=lambda call: call.headers.get("webhook-id") or call.headers.get("idempotency-key"),
            sent_at=lambda call: float(sent) if (sent := call.header("webhook-timestamp")) else None,
        ),
    )

    def __init__(self, settings: GitLabSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._enabled: dict[str, list[str]] = {}
        """By project, the kinds that are enabled. A disabled tracker answers 403."""
        self._for_members: dict[str, list[str]] = {}
        """By project, the kinds that only members may see, although others may see the project."""
        self._as_guest: set[str] = set()
        self._forbidden: dict[str, set[str]] = {}
        """By project, the kinds that this account's role may not list, although it may list another."""

    @property
    def base_url(self) -> str:
        return f"{self.settings.url.removesuffix('/api/v4')}/api/v4"

    def check_reply(self, reply: Reply) -> None:
        if reply.status == 403 and b"insufficient_scope" in reply.body:
            raise self.client.denied(reply, "It needs the scope read_api.")

    def recipe(self, container: CatalogEntry) -> tuple[object, ...]:
        """Includes the Guest role, so that a promotion fetches the older merge requests too."""
        return (*self._for_members[container.id], *["guest"] * (container.id in self._as_guest))

    async def identify(self) -> Person:
        return _person(await self.client.json("/user"))

    async def list_catalog(self) -> list[CatalogEntry]:
        params = {"membership": "true", "order_by": "id", "sort": "asc", "per_page": 100}
        try:
            projects = await all_rows(by_link(self.client, "/projects", params | {"pagination": "keyset"}))
        except RefusedError as error:
            if error.status != 405:
                raise
            projects = await steady_rows(lambda: by_link(self.client, "/projects", params))
        self._as_guest = {str(project["id"]) for project in projects if _role(project) == _GUEST}
        for project in projects:
            id = str(project["id"])
            self._enabled[id] = [kind for kind in _KINDS if project.get(f"{kind}s_enabled") is not False]
            self._for_members[id] = [kind for kind in _KINDS if _is_for_members(project, kind)]
        return [
            CatalogEntry(
                "project",
                p["path_with_namespace"],
                str(int(p["id"])),
                p["name"],
                p.get("visibility", "unknown"),
            )
            for p in projects
        ]

    async def fetch(self, since: datetime | None, container: CatalogEntry) -> AsyncIterator[Found]:
        """Merges the two listings by time, so that one cursor covers both."""
        listings = {
            kind: by_update_time(partial(self._listing, container, kind), since, _updated)
            for kind in self._enabled[container.id]
        }
        heads = await self._first_rows(container, listings)
        while heads:
            kind = min(heads, key=lambda kind: reached.timestamp() if (reached := heads[kind][1]) else 0)
            row, reached = heads.pop(kind)
            yield replace(self._found(container, kind, row), reached=reached)
            if head := await anext(listings[kind], None):
                heads[kind] = head

    async def fetch_one(self, id: str) -> Found | None:
        project, kinds, _ = id.split("/")
        container, kind = self.scope.get(project), kinds.removesuffix("s")
        if not container or kind not in self._enabled[project] or kind in self._forbidden.get(project, ()):
            return None
        return self._found(container, kind, await self.client.json(f"/projects/{id}"))

    async def complete(self, found: Found) -> None:
        row, settings = found.data, self.settings
        # The count may leave internal notes out.
        has_any = settings.include_restricted or (
            row.get("user_notes_count") != 0 and not row.get("confidential")
        )
        if has_any and settings.collect.comments:
            params = {"sort": "asc", "order_by": "created_at", "per_page": 100}
            row["notes"] = await steady_rows(
                lambda: by_link(self.client, f"/projects/{found.id}/notes", params)
            )

    def normalize(self, raw: Found) -> Entity:
        row, is_issue = raw.data, "/issues/" in raw.id
        fields = IssueFields(
            key=f"{raw.container.name}{'#' if is_issue else '!'}{row['iid']}",
            status=row["state"],
            type=row.get("issue_type"),
            assignees=[_person(user) for user in row.get("assignees") or [row.get("assignee")] if user],
            labels=sorted(row.get("labels") or ()),
            milestone=(row.get("milestone") or {}).get("title"),
        )
        if not is_issue:
            fields = ChangeFields(
                **vars(fields), draft=bool(row.get("draft")), merged=moment(row.get("merged_at"))
            )
        return Entity(
            id=raw.id,
            kind="issue" if is_issue else "merge_request",
            title=row["title"],
            body=row.get("description") or "",
            url=row.get("web_url"),
            author=row.get("author") and _person(row["author"]),
            created=moment(row["created_at"]),
            updated=_updated(row),
            comments=[
                self._comment(note, raw.container) for note in row.get("notes", ()) if not note.get("system")
            ],
            attachments=self._uploads(row.get("description"), raw.container),
            fields=fields,
            access=Access(restricted=bool(row.get("confidential"))),
        )

    async def _first_rows(
        self, project: CatalogEntry, listings: dict[str, AsyncIterator[_Listed]]
    ) -> dict[str, _Listed]:
        """A Guest may read a private project's issues, but not its merge requests."""
        heads, forbidden = {}, set()
        for kind, rows in listings.items():
            try:
                if head := await anext(rows, None):
                    heads[kind] = head
            except RefusedError as error:
                forbidden.add(kind)
                if error.status != 403 or forbidden == listings.keys():
                    raise
        for kind in forbidden - self._forbidden.get(project.id, set()):
            detail = (
                f"This account may not read its {kind.replace('_', ' ')}s. Make it a Reporter to get them."
            )
            self.context.log.warning("partly_read", container=project.name, detail=detail)
        self._forbidden[project.id] = forbidden
        return heads

    def _found(self, project: CatalogEntry, kind: str, row: Row) -> Found:
        if kind in self._for_members[project.id]:
            project = replace(project, visibility="private")
        stamp = (row["updated_at"], row.get("user_notes_count"), row.get("confidential"))
        return Found(f"{project.id}/{kind}s/{int(row['iid'])}", project, row, stamp=stamp)

    def _listing(self, project: CatalogEntry, kind: str, since: datetime | None) -> Pages:
        params = {"scope": "all", "state": "all", "order_by": "updated_at", "sort": "asc", "per_page": 100}
        after = {"updated_after": since and f"{since:%Y-%m-%dT%H:%M:%SZ}"}
        return by_link(self.client, f"/projects/{project.id}/{kind}s", params | after)

    def _comment(self, note: Row, project: CatalogEntry) -> Comment:
        return Comment(
            id=str(note["id"]),
            body=note.get("body") or "",
            author=note.get("author") and _person(note["author"]),
            created=moment(note["created_at"]),
            updated=moment(note.get("updated_at")),
            attachments=self._uploads(note.get("body"), project),
            access=Access(restricted=bool(note.get("internal") or note.get("confidential"))),
        )

    def _uploads(self, text: str | None, project: CatalogEntry) -> list[Attachment]:
        return [
            Attachment(unquote(name), f"{self.base_url}/projects/{project.id}/uploads/{secret}/{name}")
            for secret, name in dict.fromkeys(_UPLOAD.findall(text or ""))
        ]


def _role(project: Row) -> int:
    """The higher of the account's levels in the project and in its group."""
    grants = filter(None, (project.get("permissions") or {}).values())
    return max((grant.get("access_level") or 0 for grant in grants), default=0)


def _is_for_members(project: Row, kind: str) -> bool:
    levels = [project.get(f"{feature}_access_level") for feature in _FEATURES[kind]]
    return "private" in levels and project.get("visibility") != "private"


def _updated(row: Row) -> datetime | None:
    return moment(row["updated_at"])


def _person(user: Row) -> Person:
    return Person(str(user["id"]), user.get("name") or user.get("username"))
