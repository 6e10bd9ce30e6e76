"""backlot, a third party's emulator of Slack, Jira, Confluence and GitHub, with a shim for what it lacks."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx

from rig.apis import Request, Response
from rig.apis._server import Routes, Server
from rig.install import INSTALL_TIMEOUT, install_once
from rig.ports import HOST, is_listening
from rig.process import Process
from rig.service import Service

_REQUIREMENT = "backlot==0.1.0"
_PREFIX = Path(__file__).parents[1] / ".cache" / "backlot"
_TOKEN = "hush-of-the-emulator"


def is_available() -> bool:
    """In an environment of its own, so that its dependencies decide none of ours."""

    def download() -> None:
        subprocess.run(
            [sys.executable, "-m", "venv", "--clear", _PREFIX], check=True, timeout=INSTALL_TIMEOUT
        )
        pip = [str(_PREFIX / "bin/pip"), "install", "--quiet", _REQUIREMENT]
        subprocess.run(pip, check=True, timeout=INSTALL_TIMEOUT)

    return install_once("backlot", _PREFIX, download)


class Backlot(Service):
    """Serves `corpus`, whose records are in backlot's own form."""

    def __init__(self, folder: Path, corpus: Iterable[dict[str, Any]]) -> None:
        super().__init__(folder, "backlot")
        self.port = self._ports.reserve()
        self.url = f"http://{HOST}:{self.port}"
        self._env = {
            "PATH": os.environ["PATH"],
            "BACKLOT_TELEMETRY": "0",
            "BACKLOT_DATA_DIR": str(self.folder / "data"),
            "BACKLOT_ADMIN_TOKEN": _TOKEN,
        }
        (file := self.folder / "corpus.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in corpus))
        load = Process([_PREFIX / "bin/backlot", "import", file], log_file=self.log_file, env=self._env)
        if load.wait(INSTALL_TIMEOUT):
            raise RuntimeError(self.log)

    def wait_until_ready(self) -> None:
        self.process.wait_until(lambda: is_listening(self.port), "backlot to listen")

    def _launch(self) -> Process:
        argv = [str(_PREFIX / "bin/backlot"), "serve", "--host", HOST, "--port", str(self.port)]
        return Process(argv, log_file=self.log_file, env=self._env)


class Shim(Server):
    """Stands in for who-am-I and a few listings. Any other request reaches backlot as it came.

    backlot has only the first version of Confluence's API, so it is read as Data Center is.
    """

    def __init__(self, backlot: Backlot) -> None:
        super().__init__()
        self._backlot = backlot

    def settings(self, source_type: str) -> dict[str, Any]:
        path = {
            "slack": "/slack/api",
            "jira": "/atlassian",
            "confluence": "/atlassian/wiki",
            "github": "/github",
        }
        login = {"email": "reader@example.com"} if source_type == "jira" else {}
        return {"type": source_type, "url": self.url + path[source_type], "token": _TOKEN, **login}

    def routes(self) -> Routes:
        wiki, repo = "/atlassian/wiki/rest/api", "/github/repos/{owner}/{repo}"
        return {
            "/atlassian/rest/api/3/myself": lambda _: {"accountId": "reader"},
            "/atlassian/rest/api/3/search/jql": self._search,
            f"{wiki}/user/current": self._confluence_user,
            "/github/user": lambda _: {"id": 1, "login": "reader"},
            f"{wiki}/content/scan": self._scan,
            f"{wiki}/content/search": lambda _: {"results": []},
            f"{repo}/{{kind}}/comments": lambda *_: [],
            ".*": self._pass_on,
        }

    def refusal(self, request: Request) -> None:
        """backlot judges the credential."""

    def _confluence_user(self, request: Request) -> Response:
        spaces = self._pass_on(replace(request, path=request.path.replace("user/current", "space")))
        return Response({"type": "known", "userKey": "reader"}) if spaces.status == 200 else spaces

    def _search(self, request: Request) -> Response:
        """Jira takes a project's id or its key, and backlot only the key."""
        projects = self._pass_on(replace(request, path="/atlassian/rest/api/3/project/search", query={}))
        jql = request.query["jql"]
        for project in json.loads(projects.body)["values"]:
            jql = jql.replace(f"project = {project['id']} ", f"project = {project['key']} ")
        return self._pass_on(replace(request, query=request.query | {"jql": jql}))

    def _scan(self, request: Request) -> Response:
        """By offset, with that as the cursor."""
        start = request.number("cursor")
        query = {key: value for key, value in request.query.items() if key != "cursor"} | {
            "start": str(start)
        }
        response = self._pass_on(replace(request, path=request.path.removesuffix("/scan"), query=query))
        page = json.loads(response.body)
        more = {"nextCursor": str(start + len(page["results"]))} if "next" in page["_links"] else {}
        return Response({"results": page["results"], **more})

    def _pass_on(self, request: Request) -> Response:
        headers = {"Authorization": request.authorization, "Host": self.address}
        reply = httpx.get(
            self._backlot.url + request.path, params=request.query, headers=headers, trust_env=False
        )
        kept = {
            name: reply.headers[name] for name in ("Link", "X-Seraph-LoginReason") if name in reply.headers
        }
        return Response(reply.content, reply.status_code, kept)
