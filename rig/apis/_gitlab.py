"""A fake of GitLab."""

import hmac
import json
import uuid
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from typing import Any

from rig.apis._server import Request, Response, Routes
from rig.apis._site import Doc, Note, Row, Site, iso, seconds_of

_USER = {"id": 1, "username": "reader", "name": "Reader"}


class GitLab(Site):
    source_type = "gitlab"
    has_keyset = True
    offset_cap = 50_000

    def __init__(self) -> None:
        super().__init__()
        self.project_fields: Row = {"visibility": "private"}
        self.forbidden: set[str] = set()  # as "merge_requests" are to a private project's Guest

    def entity_id(self, doc: Doc) -> str:
        return f"{doc.container}/{'merge_requests' if doc.is_other_kind else 'issues'}/{doc.id}"

    def webhook(self, id: str, secret: str, sent_at: float) -> tuple[dict[str, str], bytes]:
        project, kinds, iid = id.split("/")
        about = {"project_id": int(project), "iid": int(iid), "updated_at": iso(sent_at, "microseconds")}
        body, key = (
            json.dumps({"object_kind": kinds[:-1], "object_attributes": about}).encode(),
            str(uuid.uuid4()),
        )
        if not secret.startswith("whsec_"):
            return {"X-Gitlab-Token": secret, "Idempotency-Key": key}, body
        digest = hmac.digest(b64decode(secret[6:]), f"{key}.{int(sent_at)}.".encode() + body, "sha256")
        signature = f"v1,{b64encode(digest).decode()}"
        return {
            "webhook-id": key,
            "webhook-timestamp": str(int(sent_at)),
            "webhook-signature": signature,
        }, body

    def routes(self) -> Routes:
        return {
            "/api/v4/user": lambda _: _USER,
            "/api/v4/projects": self._projects,
            "/api/v4/projects/{id}/{kinds}": self._listing,
            "/api/v4/projects/{id}/{kinds}/{iid}": lambda _, *id: self._row(self.docs["/".join(id)]),
            "/api/v4/projects/{id}/{kinds}/{iid}/notes": self._notes,
        }

    def refusal(self, request: Request) -> Response | None:
        is_forbidden = not self.forbidden.isdisjoint(request.path.split("/"))
        return super().refusal(request) or (
            Response({"message": "403 Forbidden"}, 403) if is_forbidden else None
        )

    def _comment_touches(self, doc: Doc) -> bool:
        return self.now - doc.updated > 60

    def _projects(self, request: Request) -> Response:
        if "pagination" in request.query and not self.has_keyset:
            return Response({"error": "Keyset pagination is not yet available"}, 405)
        rows = [
            {"id": id, "name": name, "path_with_namespace": f"acme/{name}", **self.project_fields}
            for id, name in self.containers.items()
        ]
        return self._paged(request, rows, dict)

    def _listing(self, request: Request, project: str, kinds: str) -> Response:
        since = seconds_of(request.query.get("updated_after"))
        return self._paged(request, self._search(int(project), since, kinds != "issues"), self._row)

    def _notes(self, request: Request, *id: str) -> Response:
        doc = self.docs["/".join(id)]
        return self._paged(
            request, [Note(0, "changed the title", doc.created, doc.created), *doc.notes], _note
        )

    def _paged(self, request: Request, rows: Sequence[Any], show: Callable[[Any], Row]) -> Response:
        """With no totals and no last link, as above 10,000 rows."""
        number = request.number("page", 1)
        if (number - 1) * self.page_size >= self.offset_cap:
            return Response({"error": "Offset pagination has a maximum allowed offset"}, 405)
        page, more = self._page(rows, (number - 1) * self.page_size)
        link = {"Link": f'<{self.url}{request.again(page=number + 1)}>; rel="next"'}
        return Response(list(map(show, page)), headers=link if more else {})

    def _row(self, doc: Doc) -> Row:
        upload = f"\n[file](/uploads/{'a' * 32}/{doc.attachment})" if doc.attachment else ""
        return {
            "id": doc.id + 500_000,
            "iid": doc.id,
            "project_id": doc.container,
            "title": f"Item {doc.id}",
            "description": doc.text + upload,
            "state": "opened",
            "author": _USER,
            "assignee": _USER,
            "labels": ["b", "a"],
            "created_at": iso(doc.created),
            "updated_at": iso(doc.updated),
            "user_notes_count": len(doc.notes),
            "web_url": f"{self.url}/acme/-/{doc.id}",
            **({"draft": True, "merged_at": None} if doc.is_other_kind else {"confidential": doc.restricted}),
        }


def _note(note: Note) -> Row:
    times = {"created_at": iso(note.created), "updated_at": iso(note.updated)}
    return {
        "id": note.id,
        "body": note.text,
        "author": _USER,
        "system": not note.id,
        "internal": note.restricted,
        **times,
    }
