"""Enough of BigQuery's REST API to price, run, page and cancel a query. It runs no SQL."""

import json
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from rig.listener import Listener

Json = dict[str, Any]
Answer = tuple[int, Json]

_LOCATION = "europe-west3"
_ROWS_IN_A_PAGE = 2


@dataclass
class Plan:
    """What becomes of one query."""

    estimate: object = 1000
    statement_type: str | None = "SELECT"
    fields: Sequence[Json] = field(default_factory=lambda: [{"name": "id", "type": "INTEGER"}])
    rows: Sequence[Sequence[object]] = (("1",), ("2",), ("3",))
    """Each cell as the API spells it."""
    dry_run_error: tuple[int, str] | None = None
    """A status and a reason."""
    scans: int = 0
    """What the real run is held to `maximumBytesBilled` for."""
    hangs: bool = False
    loses_answer: bool = False
    """The job starts, but the request that started it gets an error."""
    withheld_rows: int = 0


def _error(status: int, reason: str) -> Answer:
    problem = {"reason": reason, "message": f"The fake says {reason}."}
    return status, {"error": {"code": status, "message": problem["message"], "errors": [problem]}}


class FakeBigQuery(Listener):
    project = "acme-data"

    def __init__(self) -> None:
        super().__init__()
        self.url = f"http://{self.address}"
        self.plans: dict[str, Plan] = {}
        """By the query's text."""
        self.tables: dict[str, str] = {}
        """The type of each `PROJECT.DATASET.TABLE`."""
        self.dry_runs: list[Json] = []
        self.jobs: dict[str, Json] = {}
        """The configuration of each real run, by its id."""
        self.cancelled: list[str] = []

    @property
    def queries_run(self) -> list[str]:
        return sorted(job["query"]["query"] for job in list(self.jobs.values()))

    def answer(self, path: str, query: dict[str, str], body: bytes) -> Answer:
        if path == "/token":
            return 400, {"error": "invalid_grant", "error_description": "Invalid JWT Signature."}
        match path.removeprefix("/bigquery/v2/projects/").split("/"):
            case [_, "jobs"]:
                return self._insert(json.loads(body))
            case [_, "jobs" | "queries", job, *_] if (
                job not in self.jobs or query.get("location") != _LOCATION
            ):
                return _error(404, "notFound")
            case [_, "jobs", job]:
                return 200, self._job(job)
            case [_, "jobs", job, "cancel"]:
                self.cancelled.append(job)
                return 200, {"job": self._job(job)}
            case [_, "queries", job]:
                about = {"jobReference": self._job(job)["jobReference"], "jobComplete": True}
                size = min(int(query.get("maxResults", _ROWS_IN_A_PAGE)), _ROWS_IN_A_PAGE)
                page = self._page(job, int(query.get("pageToken", 0)), size)
                return 200, about | {"schema": {"fields": self._plan(job).fields}} | page
            case [project, "datasets"]:
                names = {id.split(".")[1] for id in self.tables}
                return 200, {
                    "datasets": [{"datasetReference": {"projectId": project, "datasetId": n}} for n in names]
                }
            case [project, "datasets", dataset, "tables"]:
                here = [id for id in self.tables if id.startswith(f"{project}.{dataset}.")]
                return 200, {"tables": [self.answer(f"{path}/{id.split('.')[2]}", {}, b"")[1] for id in here]}
            case [project, "datasets", dataset, "tables", table]:
                if kind := self.tables.get(f"{project}.{dataset}.{table}"):
                    reference = {"projectId": project, "datasetId": dataset, "tableId": table}
                    return 200, {"tableReference": reference, "type": kind}
        return _error(404, "notFound")

    def _insert(self, request: Json) -> Answer:
        config, job = request["configuration"], request["jobReference"]["jobId"]
        plan = self.plans[config["query"]["query"]]
        if not config.get("dryRun"):
            if job in self.jobs:
                return _error(409, "duplicate")
            self.jobs[job] = config
            return _error(503, "backendError") if plan.loses_answer else (200, self._job(job))
        self.dry_runs.append(config)
        if plan.dry_run_error:
            return _error(*plan.dry_run_error)
        found = {"statementType": plan.statement_type, "totalBytesProcessed": plan.estimate}
        return 200, {
            "jobReference": {"projectId": self.project, "location": _LOCATION},
            "configuration": config,
            "status": {"state": "DONE"},
            "statistics": {"query": {key: str(value) for key, value in found.items() if value is not None}},
        }

    def _plan(self, job: str) -> Plan:
        return self.plans[self.jobs[job]["query"]["query"]]

    def _job(self, job: str) -> Json:
        plan, query = self._plan(job), self.jobs[job]["query"]
        status: Json = {"state": "RUNNING" if plan.hangs else "DONE"}
        if plan.scans > int(query.get("maximumBytesBilled", plan.scans)):
            status["errorResult"] = _error(400, "bytesBilledLimitExceeded")[1]["error"]["errors"][0]
            status["errors"] = [status["errorResult"]]
        return {
            "jobReference": {"projectId": self.project, "jobId": job, "location": _LOCATION},
            "configuration": self.jobs[job],
            "status": status,
        }

    def _page(self, job: str, start: int, size: int) -> Json:
        plan = self._plan(job)
        rows = plan.rows[: len(plan.rows) - plan.withheld_rows]
        page = [{"f": [{"v": cell} for cell in row]} for row in rows[start : start + size]]
        more = {"pageToken": str(start + size)} if start + size < len(rows) else {}
        return {"totalRows": str(len(plan.rows)), "rows": page} | more

    def _serve(self, client: socket.socket, number: int) -> None:
        _Handler(client, ("", 0), self)  # type: ignore[arg-type]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        fake: Any = self.server
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0))
        status, answer = fake.answer(url.path, dict(parse_qsl(url.query)), sent)
        body = json.dumps(answer).encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET  # noqa: N815
