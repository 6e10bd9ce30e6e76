"""A fake of Slack. A document is a message, and its comments are the replies."""

import hmac
import html
import json
import re
import uuid
from collections.abc import Callable, Sequence
from functools import partial

from rig.apis._server import Request, Response, Routes
from rig.apis._site import Doc, Note, Row, Site


class Slack(Site):
    source_type = "slack"
    resolution = 6

    def __init__(self) -> None:
        super().__init__()
        self.private: set[int] = set()
        self.not_joined: set[int] = set()
        self.hidden_before = 0.0  # by the free plan
        self.hidden_users: set[str] = set()  # such as another organisation's, in a shared channel

    def entity_id(self, doc: Doc) -> str:
        return f"{_channel(doc.container)}/{doc.created:.6f}"

    def add_together(self, texts: Sequence[str]) -> list[str]:
        """One microsecond apart, from a whole second on."""
        at = int(self._tick())
        return [self.add(text, at=at + number / 1e6) for number, text in enumerate(texts)]

    def webhook(self, id: str, secret: str, sent_at: float) -> tuple[dict[str, str], bytes]:
        channel, ts = id.split("/")
        event = {"type": "message", "channel": channel, "ts": f"{self.now:.6f}", "thread_ts": ts}
        return self.signed(
            {"type": "event_callback", "event_id": str(uuid.uuid4()), "event": event}, secret, sent_at
        )

    def signed(self, payload: Row, secret: str, sent_at: float) -> tuple[dict[str, str], bytes]:
        body = json.dumps(payload).encode()
        digest = hmac.digest(secret.encode(), f"v0:{int(sent_at)}:".encode() + body, "sha256")
        return {
            "X-Slack-Request-Timestamp": str(int(sent_at)),
            "X-Slack-Signature": f"v0={digest.hex()}",
        }, body

    def throttled(self, seconds: float) -> Response:
        return Response(_error("ratelimited"), 429, {"Retry-After": f"{seconds:g}"})

    def routes(self) -> Routes:
        account = {"url": "https://acme.slack.example/", "team": "Acme", "user": "doorstep"}
        return {
            "/auth.test": lambda _: {
                "ok": True,
                "team_id": "T001",
                "user_id": "U000",
                "bot_id": "B000",
                **account,
            },
            "/conversations.list": self._channels,
            "/conversations.history": partial(self._in_channel, self._history),
            "/conversations.replies": partial(self._in_channel, self._replies),
            "/users.info": self._user,
        }

    def _user(self, request: Request) -> Row:
        id = request.query["user"]
        if id in self.hidden_users:
            return _error("user_not_visible")
        return {"ok": True, "user": {"id": id, "real_name": "Writer"}}

    def _refusal(self, request: Request) -> Response:
        return Response(_error("token_revoked"))

    def _comment_touches(self, doc: Doc) -> bool:
        return False

    def _channels(self, request: Request) -> Row:
        rows = [
            {
                "id": _channel(id),
                "name": name.lower(),
                "is_private": id in self.private,
                "is_member": id not in self.not_joined,
            }
            for id, name in self.containers.items()
            if id not in self.private or "private_channel" in request.query.get("types", "")
        ]
        return self._paged(
            "channels", [row for row in rows if str(row["id"]) > request.query.get("cursor", "")], "id"
        )

    def _in_channel(self, method: Callable[[Request, int], Row], request: Request) -> Row:
        channel = int(request.query["channel"][1:])
        if channel in self.not_joined or channel not in self.containers:
            return _error("not_in_channel" if channel in self.containers else "channel_not_found")
        return method(request, channel)

    def _history(self, request: Request, channel: int) -> Row:
        oldest, latest = (
            request.query.get("oldest", "0.000000"),
            request.query.get("latest", "9999999999.000000"),
        )
        docs = sorted(self._search(channel), key=lambda doc: -doc.created)
        if not all(re.fullmatch(r"\d+\.\d{6}", bound) for bound in (oldest, latest)):
            docs = []  # As the real one does, with no error.
        rows = [self._parent(doc) for doc in docs if doc.created >= self.hidden_before]
        rows = [
            row
            for row in rows
            if oldest <= row["ts"] <= latest and row["ts"] < request.query.get("cursor", "z")
        ]
        limited = {"is_limited": True} if self.hidden_before else {}
        return self._paged("messages", rows, "ts") | {"pin_count": 0, **limited}

    def _replies(self, request: Request, channel: int) -> Row:
        doc = self.docs.get(f"{_channel(channel)}/{request.query['ts']}")
        if not doc or doc.created < self.hidden_before:
            return _error("thread_not_found")
        replies = [_message(note) | {"thread_ts": request.query["ts"]} for note in doc.notes]
        page = self._paged(
            "messages", [row for row in replies if row["ts"] > request.query.get("cursor", "")], "ts"
        )
        return page | {"messages": [self._parent(doc), *page["messages"]]}

    def _paged(self, name: str, rows: list[Row], key: str) -> Row:
        page, more = self._page(rows, 0)
        cursor = {"response_metadata": {"next_cursor": page[-1][key] if more else ""}}
        return {"ok": True, name: list(page), **cursor, **({"has_more": more} if name == "messages" else {})}

    def _parent(self, doc: Doc) -> Row:
        row = _message(doc) | doc.more
        if doc.notes:
            row |= {
                "thread_ts": row["ts"],
                "reply_count": len(doc.notes),
                "latest_reply": _message(doc.notes[-1])["ts"],
            }
        file = {
            "name": doc.attachment,
            "mimetype": "text/csv",
            "size": 3,
            "url_private_download": f"{self.url}/file",
        }
        return row | ({"files": [file]} if doc.attachment else {})


def _channel(number: int) -> str:
    return f"C{number:08}"


def _message(item: Doc | Note) -> Row:
    edited = {"edited": {"user": "U001", "ts": f"{item.updated:.6f}"}} if item.updated != item.created else {}
    # What a person types comes twice: as blocks, and as the text that Slack derives from them.
    section = {"type": "rich_text_section", "elements": [{"type": "text", "text": item.text}]}
    said = {
        "text": html.escape(item.text, quote=False),
        "blocks": [{"type": "rich_text", "elements": [section]}],
    }
    return {"type": "message", "user": "U001", "ts": f"{item.created:.6f}", **said, **edited}


def _error(code: str) -> Row:
    return {"ok": False, "error": code}
