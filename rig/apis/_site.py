"""What every fake holds: containers of documents with comments. A subclass shows them in a vendor's form."""

import itertools
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from rig.apis._server import Request, Response, Server

T = TypeVar("T")
Row = dict[str, Any]


@dataclass
class Note:
    id: int
    text: str
    created: float
    updated: float
    restricted: bool = False


@dataclass
class Doc:
    id: int
    text: str
    created: float
    updated: float
    container: int = 1
    version: int = 1
    is_other_kind: bool = False  # a blog post, or a merge or pull request
    restricted: bool = False
    parent: int | None = None
    attachment: str | None = None
    indexed_at: float = 0  # searches miss it until then
    notes: list[Note] = field(default_factory=list)
    more: Row = field(default_factory=dict)  # replaces fields of a Slack message


class Site(Server):
    source_type: ClassVar[str]
    resolution: ClassVar[int] = 3  # decimals of a second

    def __init__(self) -> None:
        super().__init__()
        self.token = "hush-0123456789"
        self.budget_dir: Path | None = None
        self.page_size = 10
        self.containers = {1: "ENG"}
        self.docs: dict[str, Doc] = {}
        self.before_page: Callable[[], None] | None = None
        self._by_number: dict[int, Doc] = {}
        self._sorted: dict[tuple[int, bool | None], list[Doc]] = {}
        self._numbers = itertools.count(10_001)
        self._revoked = False

    @abstractmethod
    def entity_id(self, doc: Doc) -> str: ...

    @abstractmethod
    def webhook(self, id: str, secret: str, sent_at: float) -> tuple[dict[str, str], bytes]:
        """The headers and body of a call that says that this item has changed."""

    def settings(self, **overrides: Any) -> dict[str, Any]:
        fast = {"limiter": {"rate": 100_000, "dir": self.budget_dir and str(self.budget_dir)}}
        return {"type": self.source_type, "url": self.url, "token": self.token, **fast, **overrides}

    def add(self, text: str, *, at: float | None = None, **details: Any) -> str:
        with self.lock:
            at = round(at, self.resolution) if at else self._tick()
            doc = Doc(next(self._numbers), text, at, at, **details)
            self.docs[self.entity_id(doc)] = self._by_number[doc.id] = doc
            self._sorted.clear()
            return self.entity_id(doc)

    def add_together(self, texts: Sequence[str]) -> list[str]:
        at = self._tick()
        return [self.add(text, at=at) for text in texts]

    def edit(self, id: str, text: str | None = None, **details: Any) -> None:
        with self.lock:
            doc = self.docs[id]
            vars(doc).update(details, text=text or doc.text, version=doc.version + 1)
            self._touch(doc)

    def delete(self, id: str) -> None:
        with self.lock:
            del self._by_number[self.docs.pop(id).id]
            self._sorted.clear()

    def comment(self, id: str, text: str, *, restricted: bool = False) -> None:
        with self.lock:
            at = self._tick()
            self.docs[id].notes.append(Note(next(self._numbers), text, at, at, restricted))
            if self._comment_touches(self.docs[id]):
                self._touch(self.docs[id])

    def edit_comment(self, id: str, text: str) -> None:
        vars(self.docs[id].notes[-1]).update(text=text, updated=self._tick())

    def delete_comments(self, id: str) -> None:
        self.docs[id].notes = []

    def revoke(self) -> None:
        self._revoked = True

    def refusal(self, request: Request) -> Response | None:
        if self._revoked or request.authorization != self._authorization():
            return self._refusal(request)
        return None

    def _authorization(self) -> str:
        return f"Bearer {self.token}"

    def _refusal(self, request: Request) -> Response:
        return Response({"message": f"Bad credentials: {request.authorization}"}, 401)

    def _comment_touches(self, doc: Doc) -> bool:
        return True

    def _tick(self) -> float:
        self.advance(1.5)
        return round(self.now, self.resolution)

    def _touch(self, doc: Doc) -> None:
        doc.updated = self._tick()
        self._sorted.clear()

    def _search(self, container: int, since: float = 0, other_kind: bool | None = None) -> list[Doc]:
        """Oldest update first."""
        if self.before_page:
            self.before_page()
        if (container, other_kind) not in self._sorted:
            docs = [
                d
                for d in self.docs.values()
                if d.container == container and other_kind in (None, d.is_other_kind)
            ]
            self._sorted[container, other_kind] = sorted(docs, key=lambda doc: (doc.updated, doc.id))
        docs = self._sorted[container, other_kind]
        found, now = docs[bisect_left(docs, since, key=lambda doc: doc.updated) :], self.now
        # A large site is not checked for lag, which would make each page cost as much as all.
        return found if len(docs) > 5000 else [doc for doc in found if doc.indexed_at <= now]

    def _page(self, rows: Sequence[T], start: int, asked: int = 1000) -> tuple[Sequence[T], bool]:
        end = start + min(asked, self.page_size)
        return rows[start:end], end < len(rows)


def iso(seconds: float, timespec: str = "milliseconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


def seconds_of(text: str | None) -> float:
    return datetime.fromisoformat(text).timestamp() if text else 0
