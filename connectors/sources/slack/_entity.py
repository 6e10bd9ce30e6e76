"""A Slack thread as an entity."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from connectors.contract import Attachment, Comment, Entity, Person, ThreadFields
from connectors.pull import Found, Row
from connectors.sources.slack._content import files_of, text_of
from connectors.sources.slack._mrkdwn import markdown

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)
_TITLE_LENGTH = 80


def time_of(ts: str) -> datetime:
    """Avoids floats, which have too few digits for a Slack timestamp."""
    seconds, _, fraction = ts.partition(".")
    return _EPOCH + timedelta(seconds=int(seconds), microseconds=int(fraction.ljust(6, "0")))


def ts_of(moment: datetime) -> str:
    return "{:010}.{:06}".format(*divmod((moment - _EPOCH) // _MICROSECOND, 10**6))


def entity(found: Found, workspace_url: str) -> Entity:
    data = found.data
    messages = [_message(row, data["names"]) for row in (data["parent"], *data.get("replies", ()))]
    first, *replies = messages
    return Entity(
        id=found.id,
        kind="thread",
        title=first.body.strip().partition("\n")[0][:_TITLE_LENGTH],
        body=first.body,
        url=f"{workspace_url.rstrip('/')}/archives/{found.container.id}/p{first.id.replace('.', '')}",
        author=first.author,
        created=first.created,
        updated=max(message.updated for message in messages if message.updated),
        comments=replies,
        attachments=first.attachments,
        fields=ThreadFields(replies=data["parent"].get("reply_count", 0)),
    )


def _message(row: Row, names: Mapping[str, str | None]) -> Comment:
    is_removed = row.get("subtype") == "tombstone"
    id = None if is_removed else row.get("user") or row.get("bot_id")
    bot_name = row.get("username") or (row.get("bot_profile") or {}).get("name")
    return Comment(
        id=row["ts"],
        body="" if is_removed else markdown(text_of(row), names).strip(),
        author=Person(id, names.get(id) or bot_name) if id else None,
        created=time_of(row["ts"]),
        updated=time_of((row.get("edited") or row)["ts"]),
        attachments=[
            Attachment(file["name"], file.get("url_private_download"), file.get("mimetype"), file.get("size"))
            for file in files_of(row)
            if file.get("name")
        ],
    )
