"""An entity as typed rows: one for itself, and one for each comment, attachment and link."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson
from pydantic import TypeAdapter

from connectors.contract import (
    Access,
    Attachment,
    ChangeFields,
    Column,
    Entity,
    IssueFields,
    PageFields,
    Person,
    ThreadFields,
    usable_name,
)

UNKNOWN_MONTH = "unknown"
_LONGEST_KIND = 24
_BIGINT = range(-(2**63), 2**63)


def _columns(*names: str, **typed: str) -> tuple[Column, ...]:
    return (*map(Column, names), *(Column(name, type) for name, type in typed.items()))


_AUTHORED = _columns("author_id", "author_name", "author_email", created="TIMESTAMP", updated="TIMESTAMP")
_ACCESS = _columns(restricted="BOOLEAN", audience="VARCHAR[]")
_ISSUE = _columns(
    *("key", "status", "type", "priority", "milestone"),
    assignees="STRUCT(id VARCHAR, name VARCHAR, email VARCHAR)[]",
    labels="VARCHAR[]",
)
_CHANGE = (*_ISSUE, *_columns(draft="BOOLEAN", merged="TIMESTAMP"))
_PAGE = _columns("status", version="BIGINT", labels="VARCHAR[]")
_FIELDS: dict[str, tuple[type, tuple[Column, ...]]] = {
    "issue": (IssueFields, _ISSUE),
    "merge_request": (ChangeFields, _CHANGE),
    "pull_request": (ChangeFields, _CHANGE),
    "page": (PageFields, _PAGE),
    "blogpost": (PageFields, _PAGE),
    "thread": (ThreadFields, _columns(replies="BIGINT")),
}
LISTS = tuple({column for column in (*_ACCESS, *_ISSUE, *_PAGE) if column.type.endswith("[]")})
"""The list-valued columns of all tables."""
_ENTITY = TypeAdapter(Entity)


@dataclass(frozen=True)
class Shape:
    """One table's definition. The name lacks its prefix."""

    name: str
    description: str
    columns: tuple[Column, ...]


COMMENTS = Shape(
    "comments",
    "Comments and replies, in Markdown.",
    (*_columns("entity_id", "id", "parent_id", "body"), *_AUTHORED, *_ACCESS, Column("month")),
)
ATTACHMENTS = Shape(
    "attachments",
    "Where to get each attachment.",
    (*_columns("entity_id", "comment_id", "name", "url", "media_type", size="BIGINT"), Column("month")),
)
LINKS = Shape(
    "links", "Links from one entity to another.", _columns("entity_id", "relation", "to_id", "month")
)
DETAILS = (COMMENTS, ATTACHMENTS, LINKS)


def shape_of(kind: str) -> Shape:
    name = f"{usable_name(kind)[:_LONGEST_KIND]}s"
    columns = (
        *_columns("id", "title", "body", "url", "container_id", "container_name"),
        *_AUTHORED,
        *(_FIELDS[kind][1] if kind in _FIELDS else ()),
        *_columns("visibility"),
        *_ACCESS,
        *_columns("authority", "site", extra="JSON"),
        Column("month"),
    )
    is_taken = any(name == detail.name for detail in DETAILS)
    return Shape(
        f"own_{name}" if is_taken else name, f"Each {kind.replace('_', ' ')} as it now stands.", columns
    )


class EntityRows(NamedTuple):
    id: str
    month: str
    """The month of the entity's creation, also used for its comments, attachments and links."""
    lines: dict[Shape, list[bytes]]
    """Empty for a deletion."""

    @property
    def id_line(self) -> bytes:
        return _line({"id": self.id})


def rows_of(body: bytes, shapes: dict[str, Shape]) -> EntityRows:
    """Adds a shape to `shapes` if the entity is of a new kind."""
    entity = _ENTITY.validate_json(body)
    month = _utc(entity.created).isoformat()[:7] if entity.created else UNKNOWN_MONTH
    lines: dict[Shape, list[bytes]] = {}
    if not entity.deleted:
        if entity.kind not in shapes:
            shapes[entity.kind] = shape_of(entity.kind)
        lines[shapes[entity.kind]] = [_line(_own_row(entity) | {"month": month})]
        for shape, row in _details(entity):
            lines.setdefault(shape, []).append(_line(row | {"entity_id": entity.id, "month": month}))
    return EntityRows(entity.id, month, lines)


def _own_row(entity: Entity) -> dict[str, Any]:
    """The entity's own row. A plugin's custom fields have no columns, and go in `extra`."""
    is_typed = entity.kind in _FIELDS and isinstance(entity.fields, _FIELDS[entity.kind][0])
    fields = vars(entity.fields) if is_typed else {"extra": entity.fields}
    return {
        **fields,
        **{key: getattr(entity, key) for key in ("id", "title", "body", "url", "authority", "site")},
        **_authored(entity.author, entity.created, entity.updated, entity.access),
        "container_id": entity.container and entity.container.id,
        "container_name": entity.container and entity.container.name,
    }


def _details(entity: Entity) -> Iterator[tuple[Shape, dict[str, Any]]]:
    attachments: list[tuple[str | None, Attachment]] = [(None, each) for each in entity.attachments]
    for comment in entity.comments:
        authored = _authored(comment.author, comment.created, comment.updated, comment.access)
        yield COMMENTS, {"id": comment.id, "parent_id": comment.parent, "body": comment.body, **authored}
        attachments += [(comment.id, each) for each in comment.attachments]
    for comment_id, attachment in attachments:
        yield ATTACHMENTS, {"comment_id": comment_id, **vars(attachment)}
    for link in entity.links:
        yield LINKS, {"relation": link.relation, "to_id": link.id}


def _authored(
    author: Person | None, created: datetime | None, updated: datetime | None, access: Access
) -> dict[str, Any]:
    person = {f"author_{key}": value for key, value in vars(author).items()} if author else {}
    return {**person, "created": created, "updated": updated, **vars(access)}


def _line(row: dict[str, Any]) -> bytes:
    for key, value in row.items():
        if isinstance(value, datetime):
            row[key] = _utc(value)
        elif isinstance(value, int) and value not in _BIGINT:
            raise ValueError(f"its {key}, {value}, does not fit a BIGINT")
    return orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)


def _utc(moment: datetime) -> datetime:
    return (moment.astimezone(UTC) if moment.tzinfo else moment).replace(tzinfo=None)
