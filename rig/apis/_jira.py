"""Fakes of Jira Cloud and Jira Data Center."""

import html
import re
from datetime import datetime

from rig.apis._atlassian import Atlassian
from rig.apis._server import Request, Response, Routes
from rig.apis._site import Doc, Note, Row

_EMBEDDED_COMMENTS = 3


class _Jira(Atlassian):
    source_type = "jira"
    is_service_desk = False  # a restricted comment is then an internal note

    def entity_id(self, doc: Doc) -> str:
        return str(doc.id)

    def webhook(self, id: str, secret: str, sent_at: float) -> tuple[dict[str, str], bytes]:
        return self._signed({"webhookEvent": "jira:issue_updated", "issue": {"id": id}}, secret, sent_at)

    def _common_routes(self, api: str) -> Routes:
        return {
            f"{api}/myself": lambda _: self._user(),
            f"{api}/serverInfo": lambda _: {"baseUrl": self.url},
            f"{api}/issue/{{issueIdOrKey}}": lambda request, id: self._issue(self.docs[id], request),
            f"{api}/issue/{{issueIdOrKey}}/comment": self._comments,
        }

    def _refusal(self, request: Request) -> Response:
        """Only /myself says 401. The rest treat the caller as an anonymous visitor."""
        status = 401 if request.path.endswith("/myself") else 404 if "/issue/" in request.path else 200
        empty = {"issues": [], "values": [], "total": 0, "isLast": True}
        return Response(empty, status, {"X-Seraph-LoginReason": "AUTHENTICATED_FAILED"})

    def _matching(self, request: Request) -> list[Doc]:
        jql = re.match(r'project = (\d+)(?: AND updated >= (?:(\d+)|"(.+?)"))?', request.query["jql"])
        assert jql
        since = int(jql[2]) / 1000 if jql[2] else self._local(jql[3]) if jql[3] else 0
        return self._search(int(jql[1]), since)

    def _issue(self, doc: Doc, request: Request) -> Row:
        key = self.containers[doc.container]
        file = {"filename": doc.attachment, "mimeType": "text/csv", "size": 3, "content": f"{self.url}/file"}
        comments = [self._comment(note, []) for note in doc.notes[:_EMBEDDED_COMMENTS]]
        fields = {
            "project": {"id": str(doc.container), "key": key},
            "summary": f"Issue {doc.id}",
            "description": self._text(doc.text),
            "status": {"name": "Open"},
            "issuetype": {"name": "Task"},
            "labels": ["b", "a"],
            "reporter": self._user(),
            "assignee": None,
            "created": self._time(doc.created),
            "updated": self._time(doc.updated),
            "issuelinks": [{"type": {"outward": "blocks"}, "outwardIssue": {"id": str(doc.parent)}}]
            * bool(doc.parent),
            "security": {"id": "7", "name": "Staff"} if doc.restricted else None,
            "attachment": [file] * bool(doc.attachment),
            "comment": {"comments": comments, "total": len(doc.notes)},
        }
        asked = request.listed("fields")
        issue = {
            "id": str(doc.id),
            "key": f"{key}-{doc.id}",
            "fields": {k: v for k, v in fields.items() if k in asked},
        }
        rendered = {"renderedFields": {"description": _html(doc.text)} if "description" in asked else {}}
        return issue | (rendered if "renderedFields" in request.listed("expand") else {})

    def _comments(self, request: Request, id: str) -> Row:
        notes, start = self.docs[id].notes, request.number("startAt")
        comments = [self._comment(note, request.listed("expand")) for note in self._page(notes, start)[0]]
        return {"comments": comments, "startAt": start, "maxResults": self.page_size, "total": len(notes)}

    def _comment(self, note: Note, expand: list[str]) -> Row:
        row: Row = {"id": str(note.id), "author": self._user(), "body": self._text(note.text)}
        row |= {"created": self._time(note.created), "updated": self._time(note.updated)}
        row |= {"renderedBody": _html(note.text)} if "renderedBody" in expand else {}
        if self.is_service_desk and self.is_cloud:
            return row | {"jsdPublic": not note.restricted}
        if self.is_service_desk:
            mark = {"key": "sd.public.comment", "value": {"internal": note.restricted}}
            return row | ({"properties": [mark]} if "properties" in expand else {})
        return row | ({"visibility": {"type": "role", "value": "Admins"}} if note.restricted else {})

    def _projects(self) -> list[Row]:
        return [{"id": str(id), "key": key, "name": key.title()} for id, key in self.containers.items()]

    def _user(self) -> Row:
        return {"accountId" if self.is_cloud else "key": "reader-1", "displayName": "Reader", "active": True}

    def _text(self, text: str) -> Row | str:
        paragraph = {"type": "paragraph", "content": [{"type": "text", "text": text}]}
        return {"type": "doc", "version": 1, "content": [paragraph]} if self.is_cloud else text

    def _time(self, seconds: float) -> str:
        moment = datetime.fromtimestamp(seconds, self.zone)
        return f"{moment:%Y-%m-%dT%H:%M:%S}.{moment.microsecond // 1000:03}{moment:%z}"


class JiraCloud(_Jira):
    is_cloud = True
    last_page: Row = {"isLast": True}  # noqa: RUF012

    def routes(self) -> Routes:
        gone = Response({"errorMessages": ["The requested API has been removed."]}, 410)
        return self._common_routes("/rest/api/3") | {
            "/rest/api/3/project/search": self._project_search,
            "/rest/api/3/search/jql": self._issues,
            "/rest/api/{version}/search": lambda *_: gone,
        }

    def _project_search(self, request: Request) -> Row:
        values, more = self._page(self._projects(), request.number("startAt"))
        return {"values": values, "isLast": not more, "total": len(self.containers)}

    def _issues(self, request: Request) -> Row:
        """The token is an offset in disguise, which is the worst that the real one could be."""
        start = int(request.query.get("nextPageToken", "at0")[2:])
        docs, more = self._page(self._matching(request), start)
        ending = {"nextPageToken": f"at{start + len(docs)}", "isLast": False} if more else self.last_page
        return {"issues": [self._issue(doc, request) for doc in docs], **ending}


class JiraDataCenter(_Jira):
    is_cloud = False

    def routes(self) -> Routes:
        own: Routes = {"/rest/api/2/project": lambda _: self._projects(), "/rest/api/2/search": self._issues}
        return self._common_routes("/rest/api/2") | own

    def _issues(self, request: Request) -> Row:
        matching, start = self._matching(request), request.number("startAt")
        issues = [self._issue(doc, request) for doc in self._page(matching, start)[0]]
        return {"issues": issues, "startAt": start, "maxResults": self.page_size, "total": len(matching)}


def _html(markup: str) -> str:
    return "<p>" + re.sub(r"\*(.+?)\*", r"<b>\1</b>", html.escape(markup)) + "</p>"
