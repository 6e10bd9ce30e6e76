"""The fake's Storage API."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from secrets import token_hex
from typing import Any
from urllib.parse import parse_qsl

from rig.certificates import Certificates
from rig.keboola._clouds import HOSTS, REGION, Clouds
from rig.keboola._http import Request, Response, Server
from rig.keboola._tables import Row, StoredTable, written_time

_OPTIONS = {"columns", "fileType", "gzip", "changedSince"}


class Keboola(Server):
    """`folder` gets the CA that a client must trust for the clouds' hosts."""

    def __init__(self, folder: Path) -> None:
        self.certificates = Certificates(folder, tuple(HOSTS.values()))
        super().__init__(self.certificates.server_context(require_client_cert=False))
        self.token = f"123-456-{token_hex(16)}"
        self.clouds = Clouds(lambda: self.now)
        self.tables: dict[str, StoredTable] = {}
        self.forbidden: set[str] = set()
        """Buckets that the token may not read. With any, it may list tables only bucket by bucket."""
        self.exports: list[tuple[str, dict[str, Any]]] = []
        """Each table's id, with the options."""
        self.ordered_at: list[float] = []
        """When each was asked for."""
        self._jobs: list[dict[str, Any]] = []
        self._files: list[tuple[dict[str, Any], dict[str, Any]]] = []

    def settings(self, **more: Any) -> dict[str, Any]:
        """A `[source]` table. By default it has every table, under the last part of its id."""
        return {
            "type": "keboola",
            "url": self.url,
            "token": self.token,
            "tables": {id.rpartition(".")[2]: id for id in self.tables},
            "tls": self.certificates.settings(client_cert=False),
            **more,
            "network": {"proxy": self.url, **more.get("network", {})},
        }

    def add(self, id: str, columns: Mapping[str, str], rows: Iterable[Row] = (), **more: Any) -> StoredTable:
        """Other keywords are a `StoredTable`'s fields, such as `files=` to serve slices from disk."""
        table = self.tables[id] = StoredTable(id, dict(columns), lambda: self.now, self.now, **more)
        table.load(rows)
        return table

    def answer(self, request: Request) -> Response:
        if request.host in HOSTS.values():
            return self.clouds.answer(request)
        if request.host != self.address:
            return _error(502, f"this proxy knows no {request.host}")
        if (token := request.headers.get("x-storageapi-token")) != self.token:
            return _error(401, f"Invalid access token {token}")
        try:
            return self._route(request)
        except LookupError:
            return _error(404, "Not found")

    def _route(self, request: Request) -> Response:
        match request.method, *request.path.removeprefix("/v2/storage/").rstrip("/").split("/"):
            case "GET", "tokens", "verify":
                buckets = dict.fromkeys(set(map(_bucket, self.tables)) - self.forbidden, "read")
                owner = {"id": 123, "name": "Sales"}
                return Response({"token": self.token, "owner": owner, "bucketPermissions": buckets or []})
            case ["GET", "tables"] if not self.forbidden:
                return Response([table.detail() for table in self.tables.values()])
            case "GET", "buckets", bucket, "tables" if bucket not in self.forbidden:
                return Response(
                    [table.detail() for id, table in self.tables.items() if _bucket(id) == bucket]
                )
            case "GET", "tables", id if _bucket(id) not in self.forbidden:
                return Response(self.tables[id].detail())
            case "POST", "tables", id, "export-async" if _bucket(id) not in self.forbidden:
                return self._export(self.tables[id], _options(request))
            case "GET", "jobs", id:
                job = self._jobs[int(id) - 1]
                job["status"] = "processing" if job["status"] == "waiting" else "success"
                results = {"file": {"id": job["id"]}, "cacheHit": False}
                return Response(job | {"results": results if job["status"] == "success" else None})
            case "GET", "files", id:
                details, access = self._files[int(id) - 1]
                return Response(details | (access if "federationToken" in request.query else {}))
            case _, "tables" | "buckets", *_:
                return _error(403, "You don't have access to the resource.")
        raise LookupError

    def _export(self, table: StoredTable, options: dict[str, Any]) -> Response:
        if not isinstance(columns := options.get("columns", ""), str):
            return _error(400, "Invalid request: columns is a comma-separated string")
        if unknown := options.keys() - _OPTIONS or set(columns.split(",")) - {"", *table.columns}:
            return _error(400, f"Invalid request: {sorted(unknown)}")
        self.exports.append((table.id, options))
        self.ordered_at.append(self.now)
        id = len(self._jobs) + 1
        self._files.append(self._store(id, table, options))
        job = {
            "id": id,
            "status": "waiting",
            "createdTime": written_time(self.ordered_at[-1]),
            "results": None,
        }
        self._jobs.append(job | {"url": f"{self.url}/v2/storage/jobs/{id}"})
        return Response(dict(self._jobs[-1]), 202)

    def _store(self, id: int, table: StoredTable, options: dict[str, Any]) -> tuple[Any, Any]:
        """The file's details, and its credentials."""
        clouds, provider, file_type = self.clouds, table.provider, options.get("fileType", "csv")
        name, parts = f"{table.id}.{file_type}", table.export(options)
        key = linked = f"exp-2/{id} a+b/{name}"  # With characters that need escaping.
        if table.slices:
            slices = {f"{key}_part{number}": part for number, part in enumerate(parts)}
            entries = [{"url": clouds.address(provider, key), "mandatory": True} for key in slices]
            linked = f"{key}manifest"
            objects = slices | {linked: json.dumps({"entries": entries}).encode()}
        else:
            objects = {key: parts[0]}
        clouds.objects |= {(provider, key): content for key, content in objects.items()}
        details = {
            "id": id,
            "name": name,
            "url": clouds.signed_link(provider, linked),
            "isSliced": bool(table.slices),
            "fileType": file_type,
            "provider": provider,
            "region": REGION,
        }
        return details, clouds.access(provider, key)


def _bucket(table_id: str) -> str:
    return table_id.rpartition(".")[0]


def _options(request: Request) -> dict[str, Any]:
    if "json" in request.headers.get("content-type", ""):
        return dict(json.loads(request.body))
    return dict(parse_qsl(request.body.decode()))


def _error(status: int, text: str) -> Response:
    return Response({"error": text, "code": "storage.error", "status": "error"}, status)
