"""The Slack source: each message with its replies is one thread."""

import re
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta

from connectors.contract import CatalogEntry, Context, Duration, Entity, Period, Person, Url, register
from connectors.pull import (
    ApiConnector,
    ApiManifest,
    ApiSettings,
    Delivery,
    Found,
    NotFoundError,
    Pages,
    Params,
    PartialListingError,
    RefusedError,
    Reply,
    Row,
    Signature,
    ThrottledError,
    TransientError,
    Webhook,
    all_rows,
    by_token,
)
from connectors.sources.slack._content import text_of
from connectors.sources.slack._entity import entity, time_of, ts_of
from connectors.sources.slack._mrkdwn import MENTION

_ID = re.compile(r"[A-Z0-9]+/[0-9]{10}\.[0-9]{6}")
_NOTICE = re.compile(r"(channel|group)_\w+|(un)?pinned_item|bot_(add|remove|enable|disable)|reminder_add")
_DENIED = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
_NO_RIGHT = {"missing_scope", "not_allowed_token_type", "team_access_not_granted", "accesslimited"}
_GONE = {"thread_not_found", "message_not_found", "user_not_found"}
_TRANSIENT = {
    *("internal_error", "fatal_error", "service_unavailable", "request_timeout"),
    *("team_added_to_org", "org_login_required", "invalid_cursor"),
}
"""Any other error is a refusal: retrying it would hold threads until the connector stalls."""
_COSTS = {"conversations.list": 2.5, "users.info": 0.5, "auth.test": 0.5}
"""Relative to history and replies, which allow 50 requests a minute."""
_MOST_NAMES = 50_000


class SlackSettings(ApiSettings):
    url: Url = "https://slack.com/api"
    """The Web API's address."""
    look_back: Duration = 7 * 86400
    """How far back each run looks for late replies and edits. Events and sweeps find older ones."""
    sweep_interval: Period = 7 * 86400
    """How often every thread is read again, to find deletions and what `look_back` misses."""


def _hints(delivery: Delivery) -> list[str]:
    event = delivery.json.get("event") or {}
    if event.get("type") != "message":
        return []
    message = event.get("message") or event.get("previous_message") or event
    id = f"{event['channel']}/{message.get('thread_ts') or event.get('deleted_ts') or message['ts']}"
    if not _ID.fullmatch(id):
        raise ValueError(id)
    return [id]


@register
class SlackConnector(ApiConnector[SlackSettings]):
    manifest = ApiManifest(
        type="slack",
        title="Slack",
        config=SlackSettings,
        kinds=("thread",),
        scope="channels",
        rate_limit=50 / 60,
        rate_limit_scope="workspace_method",
        request_cost=lambda reply: _COSTS.get(reply.url.path.rpartition("/")[2], 1),
        default_authority="low",
        webhook=Webhook(
            Signature(
                "x-slack-signature",
                prefix=b"v0=",
                signed=lambda call: b":".join((b"v0", call.header("x-slack-request-timestamp"), call.body)),
            ),
            _hints,
            dedup_key=lambda call: call.json.get("event_id"),
            sent_at=lambda call: float(call.header("x-slack-request-timestamp")),
            handshake=lambda call: (
                str(call.json["challenge"]) if call.json["type"] == "url_verification" else None
            ),
        ),
    )

    def __init__(self, settings: SlackSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._account: Row = {}
        self._names: dict[str, str | None] = {}
        self._limited: set[str] = set()

    @property
    def site(self) -> str:
        return str(self._account.get("url", "")).rstrip("/")

    def check_reply(self, reply: Reply) -> None:
        if reply.status != 200 or reply.json.get("ok"):
            return
        error, words = reply.json.get("error"), self.client.words(reply)
        if error in _DENIED | _NO_RIGHT:
            raise self.client.denied(
                reply, "Install the app from the shipped manifest." * (error in _NO_RIGHT)
            )
        if error == "ratelimited":
            raise ThrottledError(words)
        raise (NotFoundError if error in _GONE else TransientError if error in _TRANSIENT else RefusedError)(
            words
        )

    def recipe(self, container: CatalogEntry) -> tuple[object, ...]:
        """Makes older state, whose threads were sent without their blocks, be read again."""
        return ("blocks",)

    async def identify(self) -> Person:
        self._account = await self.client.json("/auth.test")
        return Person(f"{self._account['team_id']}/{self._account['user_id']}", self._account.get("user"))

    async def list_catalog(self) -> list[CatalogEntry]:
        types = "public_channel,private_channel" if self.settings.include_restricted else "public_channel"
        is_bot, remedy = self._account.get("bot_id"), "the app is no member; invite it to the channel"
        return [
            CatalogEntry(
                "channel",
                channel["name"],
                channel["id"],
                visibility="private" if channel.get("is_private") else "internal",
                restricted=bool(channel.get("is_private")),
                obstacle=remedy if is_bot and not channel.get("is_member") else "",
            )
            for channel in await all_rows(self._pages("conversations.list", "channels", {"types": types}))
        ]

    async def fetch(self, since: datetime | None, container: CatalogEntry) -> AsyncIterator[Found]:
        oldest = since and since - timedelta(seconds=self.settings.look_back)
        if oldest and self.settings.since:
            oldest = max(oldest, self.settings.since)
        # History comes newest first, but only oldest first can be resumed. So first find where pages end.
        spans: list[tuple[datetime, datetime]] = []
        rows: list[Row] = []
        async for page in self._history(container, oldest):
            if page.rows:
                rows = page.rows
                spans.append((time_of(rows[-1]["ts"]), time_of(rows[0]["ts"])))
        for number, span in enumerate(reversed(spans)):
            for row in reversed(await all_rows(self._history(container, *span)) if number else rows):
                if _starts_thread(row):
                    found, times = _found(container, row), (row["ts"], *filter(None, _activity(row)))
                    found.reached = time_of(row["ts"])
                    found.quiet = since is not None and max(map(time_of, times)) < since
                    yield found

    async def list_ids(
        self, since: datetime | None, container: CatalogEntry
    ) -> AsyncIterator[tuple[str, object]]:
        self._limited.discard(container.id)
        async for page in self._history(container, since):
            for found in (_found(container, row) for row in page.rows if _starts_thread(row)):
                # Nothing in a parent shows that a reply was edited.
                yield found.id, None if found.data["parent"].get("reply_count") else found.stamp
        if container.id in self._limited:
            raise PartialListingError("the workspace's plan hides older messages")

    async def fetch_one(self, id: str) -> Found | None:
        channel, ts = id.split("/")
        if not (container := self.scope.get(channel)):
            return None
        messages = await self._thread(channel, ts)
        if not (parent := messages.pop(ts, None)) or not _starts_thread(parent):
            return None
        found = _found(container, parent)
        found.data["replies"] = list(messages.values()) if self.settings.collect.comments else []
        return found

    async def complete(self, found: Found) -> None:
        data, parent = found.data, found.data["parent"]
        if "replies" not in data and parent.get("reply_count") and self.settings.collect.comments:
            messages = await self._thread(found.container.id, parent["ts"])
            data["replies"] = [row for ts, row in messages.items() if ts != parent["ts"]]
        rows = (parent, *data.get("replies", ()))
        users = {user for row in rows for user in (row.get("user"), *MENTION.findall(text_of(row))) if user}
        data["names"] = {user: await self._name_of(user) for user in users}

    def normalize(self, raw: Found) -> Entity:
        return entity(raw, self.site)

    async def _thread(self, channel: str, ts: str) -> dict[str, Row]:
        """The thread's messages by `ts`, which removes the parent that each page repeats."""
        rows = await all_rows(
            self._pages("conversations.replies", "messages", {"channel": channel, "ts": ts})
        )
        return {row["ts"]: row for row in rows}

    def _history(
        self, channel: CatalogEntry, oldest: datetime | None, latest: datetime | None = None
    ) -> Pages:
        latest = latest or datetime.fromtimestamp(self.client.now + 60, UTC)
        bounds = {"oldest": oldest and ts_of(oldest), "latest": ts_of(latest), "inclusive": "true"}
        return self._pages("conversations.history", "messages", {"channel": channel.id, **bounds})

    def _pages(self, method: str, key: str, params: Params) -> Pages:
        async def read(cursor: str | None) -> tuple[list[Row], str | None]:
            page = await self.client.json(f"/{method}", {**params, "limit": 200, "cursor": cursor})
            if page.get("is_limited"):
                self._limited.add(params["channel"])
            return page[key], (page.get("response_metadata") or {}).get("next_cursor")

        return by_token(read)

    async def _name_of(self, user: str) -> str | None:
        if user not in self._names:
            try:
                known = (await self.client.json("/users.info", {"user": user}))["user"]
            except RefusedError:
                known = {}  # Such as a user of another organisation, in a shared channel.
            if len(self._names) >= _MOST_NAMES:
                self._names.clear()
            self._names[user] = known.get("real_name") or known.get("name")
        return self._names[user]


def _found(channel: CatalogEntry, parent: Row) -> Found:
    stamp = (*_activity(parent), parent.get("reply_count") or 0, parent.get("subtype"))
    return Found(f"{channel.id}/{parent['ts']}", channel, {"parent": parent}, stamp=stamp)


def _activity(parent: Row) -> tuple[str | None, str | None]:
    return (parent.get("edited") or {}).get("ts"), parent.get("latest_reply")


def _starts_thread(row: Row) -> bool:
    """A reply that was also sent to the channel belongs to its own thread."""
    return row.get("thread_ts", row["ts"]) == row["ts"] and not _NOTICE.fullmatch(row.get("subtype", ""))
