"""A Doorstep source for GitHub: issues and pull requests, with their comments."""

import hashlib
from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from functools import partial

from connectors.contract import (
    CatalogEntry,
    ChangeFields,
    Comment,
    Entity,
    IssueFields,
    Person,
    Url,
    register,
)
from connectors.pull import (
    ApiConnector,
    ApiManifest,
    ApiSettings,
    Delivery,
    Found,
    Pages,
    Reply,
    Row,
    Signature,
    ThrottledError,
    Touched,
    Webhook,
    all_rows,
    by_link,
    by_update_time,
    moment,
    steady_rows,
)

SECONDARY_LIMIT_WAIT = 60.0


class GitHubSettings(ApiSettings):
    url: Url = "https://api.github.com"
    """The API's address. On Enterprise Server, `https://HOST/api/v3`."""


def hints(delivery: Delivery) -> list[str]:
    subject = delivery.json.get("issue") or delivery.json.get("pull_request")
    return [f"{int(delivery.json['repository']['id'])}/{int(subject['number'])}"] if subject else []


@register
class GitHubConnector(ApiConnector[GitHubSettings]):
    manifest = ApiManifest(
        type="github",
        title="GitHub",
        config=GitHubSettings,
        kinds=("issue", "pull_request"),
        scope="repositories",
        rate_limit=5000 / 3600,
        rate_limit_scope="account_token",
        webhook=Webhook(
            Signature("x-hub-signature-256"),
            hints,
            dedup_key=lambda call: call.headers.get("x-github-delivery"),
        ),
    )

    def headers(self) -> dict[str, str]:
        return super().headers() | {
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
        }

    def check_reply(self, reply: Reply) -> None:
        is_spent = reply.headers.get("x-ratelimit-remaining") == "0"
        is_limited = is_spent or "retry-after" in reply.headers or b"rate limit" in reply.body[:1000].lower()
        if reply.status == 429 or (reply.status == 403 and is_limited):
            raise ThrottledError(self.client.words(reply), wait=SECONDARY_LIMIT_WAIT)
        if "partial-results" in reply.headers.get("x-github-sso", ""):
            self.catalog_gap = "GitHub left organisations out. Authorize the token for their single sign-on"

    async def identify(self) -> Person:
        if token := self._installation_token():
            await self.client.get("/installation/repositories", {"per_page": 1})
            return Person(hashlib.sha256(token.encode()).hexdigest(), "an app's installation")
        return person(await self.client.json("/user"))

    async def list_catalog(self) -> list[CatalogEntry]:
        path, under = (
            ("/installation/repositories", "repositories")
            if self._installation_token()
            else ("/user/repos", None)
        )
        return [
            CatalogEntry(
                "repository",
                row["full_name"],
                str(row["id"]),
                visibility="private" if row["private"] else "public",
            )
            for row in await all_rows(by_link(self.client, path, {"per_page": 100}, under=under))
        ]

    async def fetch(self, since: datetime | None, container: CatalogEntry) -> AsyncIterator[Found | Touched]:
        def changed(path: str) -> AsyncIterator[tuple[Row, datetime | None]]:
            listing = partial(self._listing, f"/repos/{container.name}/{path}")
            return by_update_time(listing, since, lambda row: moment(row["updated_at"]))

        if since and self.settings.collect.comments:  # Editing a comment may not touch its issue.
            for path, parent in (("issues/comments", "issue_url"), ("pulls/comments", "pull_request_url")):
                async for comment, _ in changed(path):
                    yield Touched(f"{container.id}/{int(comment[parent].rpartition('/')[2])}")
        async for issue, reached in changed("issues"):
            yield found(container, issue, reached)

    async def fetch_one(self, id: str) -> Found | None:
        repository, number = id.split("/")
        if not (container := self.scope.get(repository)):
            return None
        reply = await self.client.get(f"/repos/{container.name}/issues/{number}")
        # A redirect to another repository is a transfer. One to this repository's id is a rename.
        here = (f"/repos/{container.name}/", f"/repositories/{repository}/")
        return found(container, reply.json) if any(part in reply.url.path for part in here) else None

    async def complete(self, found: Found) -> None:
        issue = found.data
        places = {"issues": issue["comments"], "pulls": "pull_request" in issue}
        issue["thread"] = []
        for place in (
            place for place, has_any in places.items() if has_any and self.settings.collect.comments
        ):
            path = f"/repos/{found.container.name}/{place}/{issue['number']}/comments"
            issue["thread"] += await steady_rows(partial(by_link, self.client, path, {"per_page": 100}))

    def normalize(self, raw: Found) -> Entity:
        issue = raw.data
        fields = IssueFields(
            key=f"{raw.container.name}#{issue['number']}",
            status=issue.get("state"),
            assignees=[person(user) for user in issue.get("assignees") or () if user],
            labels=sorted(
                label if isinstance(label, str) else label["name"] for label in issue.get("labels", ())
            ),
            milestone=(issue.get("milestone") or {}).get("title"),
        )
        if (pull := issue.get("pull_request")) is not None:
            fields = ChangeFields(
                **vars(fields), draft=bool(issue.get("draft")), merged=moment(pull.get("merged_at"))
            )
        return Entity(
            id=raw.id,
            kind="issue" if pull is None else "pull_request",
            title=issue["title"],
            body=issue.get("body") or "",
            url=issue["html_url"],
            author=issue["user"] and person(issue["user"]),
            created=moment(issue["created_at"]),
            updated=moment(issue["updated_at"]),
            comments=[comment(row) for row in sorted(issue["thread"], key=lambda row: row["created_at"])],
            fields=fields,
        )

    def _listing(self, path: str, since: datetime | None) -> Pages:
        # The documentation says "after", so the second itself is asked for too.
        after = since and f"{since - timedelta(seconds=1):%Y-%m-%dT%H:%M:%SZ}"
        params = {"sort": "updated", "direction": "asc", "since": after, "per_page": 100}
        return by_link(self.client, path, params | {"state": "all" if path.endswith("/issues") else None})

    def _installation_token(self) -> str | None:
        token = self.settings.secret("token") or ""
        return token if token.startswith("ghs_") else None


def found(repository: CatalogEntry, issue: Row, reached: datetime | None = None) -> Found:
    stamp = (issue["updated_at"], issue["comments"])  # A removed comment changes only the count.
    return Found(f"{repository.id}/{int(issue['number'])}", repository, issue, stamp=stamp, reached=reached)


def comment(row: Row) -> Comment:
    return Comment(
        id=str(row["id"]),
        body=row.get("body") or "",
        author=row["user"] and person(row["user"]),
        created=moment(row["created_at"]),
        updated=moment(row["updated_at"]),
        parent=str(row["in_reply_to_id"]) if row.get("in_reply_to_id") else None,
    )


def person(user: Row) -> Person:
    return Person(str(user["id"]), user["login"])
