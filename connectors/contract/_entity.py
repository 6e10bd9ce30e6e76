"""A document from an API, as it goes to the door. The published schema is made from these classes."""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter

from gateway_client import Message

Authority = Literal["low", "normal", "high"]
Visibility = Literal["public", "internal", "private", "unknown"]


@dataclass(frozen=True)
class Person:
    id: str
    name: str | None = None
    email: str | None = None


@dataclass(frozen=True)
class Attachment:
    """Only where to get it: the bytes never travel through a flow."""

    name: str
    url: str | None = None
    """It needs a credential of the source's."""
    media_type: str | None = None
    size: int | None = None


@dataclass(frozen=True)
class Access:
    visibility: Visibility = "unknown"
    """Who may see its container: anyone, any user of the site, or members."""
    restricted: bool = False
    """Fewer may see it than may see what holds it, or it is in a private channel."""
    audience: list[str] = field(default_factory=list)
    """Whom the source names for that, such as `group:finance`. A reader may need to satisfy several."""


@dataclass(frozen=True, kw_only=True)
class Comment:
    id: str
    body: str
    """Markdown."""
    author: Person | None = None
    created: datetime | None = None
    updated: datetime | None = None
    parent: str | None = None
    """The comment that it answers."""
    attachments: list[Attachment] = field(default_factory=list)
    access: Access = Access()


@dataclass(frozen=True)
class Link:
    relation: str
    """Such as `parent` or `blocks`."""
    id: str
    """The other entity's id, which may never be delivered."""


@dataclass(frozen=True)
class Container:
    kind: str
    id: str
    name: str


@dataclass(frozen=True, kw_only=True)
class IssueFields:
    """For the kind `issue`."""

    key: str
    """What people call it, such as `ENG-7`. Unlike the id, it can change."""
    status: str | None = None
    type: str | None = None
    priority: str | None = None
    assignees: list[Person] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    milestone: str | None = None


@dataclass(frozen=True, kw_only=True)
class ChangeFields(IssueFields):
    """For the kinds `merge_request` and `pull_request`."""

    draft: bool = False
    merged: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class PageFields:
    """For the kinds `page` and `blogpost`."""

    status: str
    version: int
    labels: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ThreadFields:
    """For the kind `thread`."""

    replies: int


@dataclass(frozen=True, kw_only=True)
class Entity:
    """One document as it now stands, whole. It replaces any earlier one of that source, site and id."""

    __pydantic_config__ = ConfigDict(use_attribute_docstrings=True)

    format: Literal[1] = 1
    source: str = ""
    """The source's type."""
    site: str = ""
    """The address that it was read from."""
    id: str
    """Stays the same through edits and renames."""
    kind: str
    deleted: bool = False
    """It is gone, out of sight or now restricted. Its content is then empty."""
    container: Container | None = None
    title: str = ""
    body: str = ""
    """Markdown."""
    url: str | None = None
    """Where a person reads it."""
    author: Person | None = None
    created: datetime | None = None
    updated: datetime | None = None
    comments: list[Comment] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    fields: IssueFields | ChangeFields | PageFields | ThreadFields | dict[str, Any] | None = None
    """What its kind has besides. A plugin's own kind brings a table of its own."""
    access: Access = Access()
    authority: Authority = "normal"
    """How far a reader should trust it."""

    def to_json(self) -> bytes:
        text = json.dumps(self, default=_plain, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        return text.encode(errors="replace")  # An API can send half of a surrogate pair.

    def to_message(self, after: str = "") -> Message:
        """`after` is the previous version's identity, so that a revert is not mistaken for a duplicate."""
        body = self.to_json()
        digest = hashlib.sha256(body + after.encode()).hexdigest()
        return Message(f"{self.source}:{self.id}@{digest[:32]}", body, "application/json")


def entity_schema() -> dict[str, Any]:
    """Every key is always there. A later release may add keys without raising `format`."""
    schema = TypeAdapter(Entity).json_schema(mode="serialization")
    for shape in (schema, *schema["$defs"].values()):
        shape["required"] = list(shape["properties"])
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    return vars(value)
