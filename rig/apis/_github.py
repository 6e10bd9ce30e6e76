"""A fake of GitHub."""

import hmac
import json
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from rig.apis._server import Request, Response, Routes
from rig.apis._site import Doc, Note, Row, Site, iso, seconds_of

_LAST_PAGE_WITHOUT_CURSOR = 2
_USER_LINKS = (
    "avatar html followers following gists starred subscriptions organizations repos events received_events"
)
_REPOSITORY_LINKS = (
    "html archive assignees blobs branches collaborators comments commits compare contents contributors "
    "deployments downloads events forks git_commits git_refs git_tags git issue_comment issue_events issues "
    "keys labels languages merges milestones notifications pulls releases ssh stargazers statuses "
    "subscribers subscription tags teams trees clone mirror hooks svn"
)
_REPOSITORY_COUNTS = (
    "forks forks_count stargazers_count watchers_count size open_issues_count open_issues watchers"
)
_REPOSITORY_FLAGS = "fork has_issues has_projects has_wiki has_pages has_downloads archived disabled"
_REPOSITORY_BLANKS = "license description homepage language pushed_at created_at updated_at"


class GitHub(Site):
    source_type = "github"
    resolution = 0

    def entity_id(self, doc: Doc) -> str:
        return f"{doc.container}/{doc.id}"

    def webhook(self, id: str, secret: str, sent_at: float) -> tuple[dict[str, str], bytes]:
        repository, number = map(int, id.split("/"))
        issue = {"number": number, "updated_at": iso(sent_at, "microseconds")}
        body = json.dumps({"action": "edited", "issue": issue, "repository": {"id": repository}}).encode()
        signature = f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
        return {
            "X-GitHub-Event": "issues",
            "X-GitHub-Delivery": str(uuid.uuid4()),
            "X-Hub-Signature-256": signature,
        }, body

    def throttled(self, seconds: float) -> Response:
        return Response(
            {"message": "You have exceeded a secondary limit"}, 403, {"Retry-After": f"{seconds:g}"}
        )

    def routes(self) -> Routes:
        repo = "/repos/{owner}/{repo}"
        return {
            "/user": self._me,
            "/user/repos": lambda request: self._paged(request, list(self.containers), self._repository),
            f"{repo}/issues": lambda request, _, name: self._issues(request, self._id_of(name)),
            "/repositories/{id}/issues": lambda request, id: self._issues(request, int(id)),
            f"{repo}/issues/comments": self._all_comments,
            f"{repo}/pulls/comments": lambda *_: [],
            f"{repo}/issues/{{issue_number}}": lambda _, __, name, number: self._issue(
                self._doc(name, number)
            ),
            f"{repo}/issues/{{issue_number}}/comments": self._comments,
            f"{repo}/pulls/{{pull_number}}/comments": lambda *_: [],
        }

    def _id_of(self, name: str) -> int:
        return {known: id for id, known in self.containers.items()}[name]

    def _doc(self, name: str, number: str) -> Doc:
        return self.docs[f"{self._id_of(name)}/{number}"]

    def _issues(self, request: Request, repository: int) -> Response:
        """`since` leaves its own second out, which is the worse of the two readings."""
        docs = self._search(repository, seconds_of(request.query.get("since")) + 0.5)
        response = self._paged(request, docs, self._issue)
        if link := response.headers.get("Link"):
            response.headers["Link"] = link.replace(request.path, f"/repositories/{repository}/issues")
        return response

    def _comments(self, request: Request, _: str, name: str, number: str) -> Response:
        doc = self._doc(name, number)
        return self._paged(request, [(doc, note) for note in doc.notes], self._comment)

    def _all_comments(self, request: Request, _: str, name: str) -> Response:
        since = seconds_of(request.query.get("since"))
        pairs = [
            (doc, note)
            for doc in self._search(self._id_of(name))
            for note in doc.notes
            if note.updated > since
        ]
        return self._paged(request, sorted(pairs, key=lambda pair: pair[1].updated), self._comment)

    def _paged(self, request: Request, rows: Sequence[Any], show: Callable[[Any], Row]) -> Response:
        number = request.number("page", 1)
        if number > _LAST_PAGE_WITHOUT_CURSOR and "after" not in request.query:
            return Response({"message": "Pagination with the page parameter is not supported"}, 422)
        page, more = self._page(rows, (number - 1) * self.page_size)
        link = {"Link": f'<{self.url}{request.again(page=number + 1, after=f"Y3Vy{number}")}>; rel="next"'}
        return Response(list(map(show, page)), headers=link if more else {})

    def _links(self, names: str) -> Row:
        return {
            "url": self.url,
            "node_id": "N",
            **{f"{name}_url": f"{self.url}/{name}" for name in names.split()},
        }

    def _user(self) -> Row:
        return {
            "login": "reader",
            "id": 1,
            "gravatar_id": "",
            "type": "User",
            "site_admin": False,
            **self._links(_USER_LINKS),
        }

    def _me(self, request: Request) -> Row:
        blanks = dict.fromkeys(("name", "company", "blog", "location", "email", "hireable", "bio"))
        counts = dict.fromkeys(("public_repos", "public_gists", "followers", "following"), 0)
        times = dict.fromkeys(("created_at", "updated_at"), iso(0, "seconds"))
        return self._user() | blanks | counts | times | {"user_view_type": "public"}

    def _repository(self, id: int) -> Row:
        name = self.containers[id]
        return {
            **{
                "id": id,
                "name": name,
                "full_name": f"acme/{name}",
                "private": True,
                "default_branch": "main",
            },
            **self._links(_REPOSITORY_LINKS),
            **dict.fromkeys(_REPOSITORY_COUNTS.split(), 0),
            **dict.fromkeys(_REPOSITORY_FLAGS.split(), False),
            **dict.fromkeys(_REPOSITORY_BLANKS.split()),
            "owner": self._user(),
        }

    def _issue(self, doc: Doc) -> Row:
        pull = {
            "merged_at": None,
            "url": self.url,
            **dict.fromkeys(("diff_url", "html_url", "patch_url"), self.url),
        }
        return {
            **self._written(doc, "repository labels comments events html"),
            **{"number": doc.id, "state": "open", "title": f"Item {doc.id}", "comments": len(doc.notes)},
            **{"labels": ["b", {"name": "a"}], "assignee": None, "milestone": None, "closed_at": None},
            **({"pull_request": pull} if doc.is_other_kind else {}),
            "locked": False,
        }

    def _comment(self, pair: tuple[Doc, Note]) -> Row:
        return self._written(pair[1], "html") | {"issue_url": f"{self.url}/issues/{pair[0].id}"}

    def _written(self, item: Doc | Note, links: str) -> Row:
        times = {"created_at": iso(item.created, "seconds"), "updated_at": iso(item.updated, "seconds")}
        return {"id": item.id, "body": item.text, "user": self._user(), **times, **self._links(links)}
