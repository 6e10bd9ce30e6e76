"""Fakes of Confluence Cloud and Confluence Data Center. A document's text is its storage format."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rig.apis._atlassian import Atlassian
from rig.apis._server import Request, Response, Routes
from rig.apis._site import Doc, Note, Row, iso

_USER = {"type": "known", "displayName": "Reader"}
_ON_REQUEST = {"body", "version", "history", "space", "ancestors", "container", "metadata"}
"""The parts of a content that the first version of the API leaves out unless `expand` names them."""


class _Confluence(Atlassian):
    source_type = "confluence"

    def entity_id(self, doc: Doc) -> str:
        return f"{_kind(doc)}/{doc.id}"

    def webhook(self, id: str, secret: str, sent_at: float) -> tuple[dict[str, str], bytes]:
        kind, number = id.replace("blogpost", "blog").split("/")
        return self._signed({"event": f"{kind}_updated", kind: {"id": int(number)}}, secret, sent_at)

    def _comment_touches(self, doc: Doc) -> bool:
        return False

    def _doc(self, id: str) -> Doc:
        return self._by_number[int(id)]

    def _restrictions(self, request: Request, id: str) -> Row:
        """With no `expand`, all of it. With one, only the operations and the lists that it names."""
        groups = [{"type": "group", "name": "finance", "id": "9"}] * self._doc(id).restricted
        named, answer = request.listed("expand"), {}
        for operation in ("read", "update"):
            lists = {"user": [], "group": groups if operation == "read" else []}
            given = {
                kind: {"results": rows}
                for kind, rows in lists.items()
                if not named or f"{operation}.restrictions.{kind}" in named
            }
            if given:
                answer[operation] = {"operation": operation, "restrictions": given}
        return answer

    def _by_cql(self, request: Request) -> list[Row]:
        cql = re.match(
            r'space = "(.+?)" AND type IN \((.+?)\) AND lastmodified >= "(.+?)"', request.query["cql"]
        )
        assert cql
        space, since = next(id for id, key in self.containers.items() if key == cql[1]), self._local(cql[3])
        if "page" in cql[2]:
            return [self._summary(doc) for doc in sorted(self._search(space, since), key=lambda doc: doc.id)]
        return [
            self._summary(doc)
            | {
                "id": str(note.id),
                "type": "comment",
                "version": _version(note),
                "container": self._summary(doc),
            }
            for doc in self._search(space)
            for note in doc.notes
            if note.updated >= since
        ]

    def _summary(self, doc: Doc) -> Row:
        return {"id": str(doc.id), "type": _kind(doc), "status": "current", "version": _version(doc)}

    def _spaces(self, id: Callable[[int], object]) -> list[Row]:
        return [
            {"id": id(number), "key": key, "name": key.title()} for number, key in self.containers.items()
        ]

    def _by_cursor(
        self, request: Request, rows: Sequence[Any], place: Callable[[Any], int], show: Any
    ) -> Row:
        """A true cursor: it names the last row given, wherever that has gone since."""
        after = request.number("cursor", -(10**30))
        page, more = self._page([row for row in sorted(rows, key=place) if place(row) > after], 0)
        link = request.again(cursor=place(page[-1])).replace("/wiki/rest/", "/rest/") if more else None
        return {"results": list(map(show, page)), "_links": {"next": link} if link else {}}


class ConfluenceCloud(_Confluence):
    is_cloud = True
    media_url = ""  # where a download is redirected to

    def routes(self) -> Routes:
        v1, v2 = "/wiki/rest/api", "/wiki/api/v2"
        routes: Routes = {
            f"{v1}/user/current": lambda _: _USER | {"accountId": "reader-1"},
            f"{v1}/user/bulk": self._users,
            f"{v1}/content/search": self._content_search,
            f"{v1}/content/{{id}}/restriction/byOperation": self._restrictions,
            f"{v1}/content/{{id}}/child/attachment/{{attachmentId}}/download": lambda *_: Response(
                b"", 302, {"Location": self.media_url}
            ),
            "/wiki/download/attachments/{name}": lambda *_: Response({}, 401),
            f"{v2}/spaces": lambda request: self._listed(request, self._spaces(str)),
            f"{v2}/footer-comments/{{id}}/children": self._replies,
        }
        for kinds, is_post in (("pages", False), ("blogposts", True)):
            routes[f"{v2}/{kinds}"] = partial(self._documents, is_post)
            routes[f"{v2}/{kinds}/{{id}}"] = self._document
            routes[f"{v2}/{kinds}/{{id}}/footer-comments"] = self._comments
            routes[f"{v2}/{kinds}/{{id}}/inline-comments"] = lambda request, _: self._listed(request, [])
            routes[f"{v2}/{kinds}/{{id}}/attachments"] = self._attachments
        return routes

    def _refusal(self, request: Request) -> Response:
        return Response({"message": "Current user not permitted to use Confluence"}, 403)

    def _listed(self, request: Request, rows: list[Row]) -> Row:
        return self._by_cursor(request, rows, lambda row: int(row["id"].removeprefix("att")), dict)

    def _content_search(self, request: Request) -> Row:
        page = self._listed(request, [_expanded(request, row) for row in self._by_cql(request)])
        return page | {"size": len(page["results"])}

    def _users(self, request: Request) -> Row:
        picture = {"path": "/avatar", "width": 48, "height": 48, "isDefault": True}
        user = _USER | {"accountId": request.query["accountId"], "accountType": "atlassian", "email": ""}
        whole = user | {"publicName": "reader", "profilePicture": picture, "_expandable": {}, "_links": {}}
        return {"results": [whole], "start": 0, "limit": 100, "size": 1, "_links": {}}

    def _documents(self, is_post: bool, request: Request) -> Row:
        docs = self._search(request.number("space-id"), other_kind=is_post)
        return self._by_cursor(
            request, docs, lambda doc: -(round(doc.updated * 1000) * 10**6 + doc.id), self._v2
        )

    def _document(self, request: Request, id: str) -> Row:
        doc = self._doc(id)
        labels = {"labels": {"results": [{"name": "a"}]}} if "include-labels" in request.query else {}
        return self._v2(doc) | labels | {"body": _v2_body(request, doc), "_links": {"webui": f"/pages/{id}"}}

    def _v2(self, doc: Doc) -> Row:
        parent = {"parentId": str(doc.parent), "parentType": "page"} if doc.parent else {}
        row = {
            "id": str(doc.id),
            "status": "current",
            "title": f"Page {doc.id}",
            "spaceId": str(doc.container),
        }
        return (
            row
            | parent
            | {"authorId": "writer-1", "createdAt": iso(doc.created), "version": _v2_version(doc)}
        )

    def _comments(self, request: Request, id: str) -> Row:
        """The second comment is a reply to the first."""
        notes = self._doc(id).notes
        return self._listed(request, [_v2_comment(request, note) for note in notes[:1] + notes[2:]])

    def _replies(self, request: Request, id: str) -> Row:
        threads = (doc.notes for doc in self.docs.values() if doc.notes and str(doc.notes[0].id) == id)
        return self._listed(request, [_v2_comment(request, note) for notes in threads for note in notes[1:2]])

    def _attachments(self, request: Request, id: str) -> Row:
        name = self._doc(id).attachment
        file = {"id": "att5", "title": name, "mediaType": "text/csv", "fileSize": 3}
        return self._listed(request, [file | {"downloadLink": f"/download/attachments/{name}"}] * bool(name))


class ConfluenceDataCenter(_Confluence):
    is_cloud = False

    def routes(self) -> Routes:
        return {
            "/rest/api/user/current": lambda _: _USER | {"userKey": "reader-1"},
            "/rest/api/space": lambda request: self._listed(request, self._spaces(int)),
            "/rest/api/content/search": lambda request: self._listed(request, self._by_cql(request)),
            "/rest/api/content/scan": self._scan,
            "/rest/api/content/{id}": lambda request, id: _expanded(request, self._content(self._doc(id))),
            "/rest/api/content/{id}/restriction/byOperation": self._restrictions,
            "/rest/api/content/{id}/child/comment": self._comments,
            "/rest/api/content/{id}/child/attachment": self._attachments,
        }

    def _refusal(self, request: Request) -> Response:
        """It treats the caller as an anonymous visitor, and no header says so."""
        if re.search(r"/content/\d", request.path):
            return Response({"message": "No content found"}, 404)
        return Response({"type": "anonymous", "results": [], "_links": {}})

    def _listed(self, request: Request, rows: list[Row]) -> Row:
        """Any page with rows has a next link, whose offset assumes that the page was not capped."""
        start = request.number("start")
        page = [_expanded(request, row) for row in self._page(rows, start)[0]]
        link = {"next": request.again(start=start + request.number("limit", 25))}
        return {"results": page, "size": len(page), "_links": link if len(rows) > self.page_size else {}}

    def _scan(self, request: Request) -> Row:
        space = next(id for id, key in self.containers.items() if key == request.query["spaceKey"])
        docs = self._search(space, other_kind=request.query["type"] == "blogpost")
        return self._by_cursor(
            request, docs, lambda doc: doc.id, lambda doc: _expanded(request, self._summary(doc))
        )

    def _content(self, doc: Doc) -> Row:
        ancestors: list[Row] = []
        above = doc
        while above.parent:
            above = self._by_number[above.parent]
            ancestors.insert(0, {"id": str(above.id)})
        place = {
            "space": {"id": doc.container},
            "ancestors": ancestors,
            "metadata": {"labels": {"results": [{"name": "a"}]}},
            "_links": {"webui": f"/pages/{doc.id}"},
        }
        return self._summary(doc) | _authored(doc) | place | {"title": f"Page {doc.id}"}

    def _comments(self, request: Request, id: str) -> Row:
        return self._listed(
            request, [{"id": str(note.id), **_authored(note)} for note in self._doc(id).notes]
        )

    def _attachments(self, request: Request, id: str) -> Row:
        name = self._doc(id).attachment
        file = {"id": "5", "title": name, "extensions": {"mediaType": "text/csv", "fileSize": 3}}
        return self._listed(
            request, [file | {"_links": {"download": f"/download/attachments/{name}"}}] * bool(name)
        )


def _kind(doc: Doc) -> str:
    return "blogpost" if doc.is_other_kind else "page"


def _version(item: Doc | Note) -> Row:
    return {"when": iso(item.updated), "number": getattr(item, "version", 1), "minorEdit": False}


def _v2_version(item: Doc | Note) -> Row:
    return {"createdAt": iso(item.updated), "number": getattr(item, "version", 1), "authorId": "writer-1"}


def _v2_comment(request: Request, note: Note) -> Row:
    return {"id": str(note.id), "version": _v2_version(note), "body": _v2_body(request, note)}


def _v2_body(request: Request, item: Doc | Note) -> Row:
    return _storage(item) if request.query.get("body-format") == "storage" else {}


def _expanded(request: Request, content: Row) -> Row:
    named = set(request.listed("expand"))
    kept = {key: value for key, value in content.items() if key not in _ON_REQUEST or key in named}
    for part, inner in (("body", "storage"), ("metadata", "labels")):
        if part in content and named & {part, f"{part}.{inner}"}:
            kept[part] = content[part] if f"{part}.{inner}" in named else {}
    return kept


def _storage(item: Doc | Note) -> Row:
    return {"storage": {"value": item.text, "representation": "storage"}}


def _authored(item: Doc | Note) -> Row:
    history = {"createdBy": _USER | {"userKey": "writer-1"}, "createdDate": iso(item.created)}
    return {"body": _storage(item), "version": _version(item), "history": history}
