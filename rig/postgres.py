"""A real PostgreSQL, and the DuckDB extensions that read databases."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil  # type: ignore[import-untyped]
import psycopg

from rig.duckdb import OLDEST, packages
from rig.ports import HOST
from rig.process import Process
from rig.service import Service
from rig.waiting import TIMEOUT

_BIN = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=Path("/missing/initdb")).parent
_ENV = {"PATH": os.environ["PATH"], "LC_ALL": "C"}
# It refuses to run as root.
_AS_OWNER = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"] if os.geteuid() == 0 else []


def extension_file(kind: str) -> Path | None:
    """For "postgres" or "sqlite", and the oldest DuckDB alone. DuckDB checks its signature."""
    folder = packages(f"duckdb-{kind}-{OLDEST}", f"duckdb-extension-{kind}-scanner=={OLDEST}")
    return next(folder.rglob("*.duckdb_extension")) if folder else None


@dataclass(frozen=True)
class Database:
    """One for replicas, with a user of its own who is no superuser."""

    port: int
    name: str
    password: str = "hush-database-password"

    def url(self, port: int | None = None) -> str:
        """Another port is a proxy's."""
        return f"postgresql://{self.name}:{self.password}@{HOST}:{port or self.port}/{self.name}"

    def rows(self, statement: str, connector: str = "orders") -> list[Any]:
        options = f'-c search_path="doorstep_{connector}"'
        with psycopg.connect(self.url(), autocommit=True, options=options) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []


class Postgres(Service):
    """`admin` needs no password. Any role that a test creates does."""

    is_installed = _BIN.is_dir()

    def __init__(self, folder: Path, *, syncs: bool = False) -> None:
        super().__init__(folder, "postgres")
        self._syncs = syncs
        self._numbers = itertools.count(1)
        self.port = self._ports.reserve()
        # Not in `folder`, which the server's user may be unable to reach.
        self._data = Path(tempfile.mkdtemp(prefix="doorstep-postgres-"))
        if _AS_OWNER:
            shutil.chown(self._data, "postgres", "postgres")

    def execute(self, sql: str) -> None:
        self._run(_BIN / "psql", *self._login, "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--command", sql)

    def new_database(self) -> Database:
        database = Database(self.port, f"hush_user_{next(self._numbers)}")
        with psycopg.connect(
            host=HOST, port=self.port, user="admin", dbname="postgres", autocommit=True
        ) as admin:
            admin.execute(f"CREATE ROLE {database.name} LOGIN PASSWORD '{database.password}'")
            admin.execute(f"CREATE DATABASE {database.name} OWNER {database.name}")
        return database

    def cpu_seconds(self) -> float:
        """Of all its processes, those that have ended included."""
        server = psutil.Process(self.pid)
        while True:
            # A backend that ends meanwhile passes its time on to the server, so count again.
            with suppress(psutil.NoSuchProcess):
                backends = sum(sum(each.cpu_times()[:2]) for each in server.children())
                return float(backends + sum(server.cpu_times()[:4]))
            if not self.running:
                raise ChildProcessError("PostgreSQL has exited")

    def crash(self) -> None:
        """Its next start recovers from the write-ahead log."""
        self.signal(signal.SIGQUIT)  # Unlike a kill, it ends the workers and frees the shared memory.
        self.wait()

    def wait_until_ready(self) -> None:
        def is_ready() -> bool:
            return subprocess.run([_BIN / "pg_isready", "-q", *self._login], timeout=TIMEOUT).returncode == 0

        self.process.wait_until(is_ready, "PostgreSQL to take connections")

    def close(self) -> None:
        if self.running:
            self.crash()
        super().close()
        shutil.rmtree(self._data, ignore_errors=True)

    @property
    def _login(self) -> list[str]:
        return [f"--host={HOST}", f"--port={self.port}", "--username=admin", "--dbname=postgres"]

    def _launch(self) -> Process:
        if not (self._data / "PG_VERSION").exists():
            options = ["--username=admin", "--auth=trust", "--encoding=UTF8", "--no-sync"]
            self._run(*_AS_OWNER, _BIN / "initdb", *options, self._data)
            rules = f"host all admin {HOST}/32 trust\nhost all all {HOST}/32 scram-sha-256\n"
            (self._data / "pg_hba.conf").write_text(rules)
        place = [
            "-D",
            str(self._data),
            "-h",
            HOST,
            "-p",
            str(self.port),
            "-k",
            "",
            *["-F"] * (not self._syncs),
        ]
        return Process([*_AS_OWNER, _BIN / "postgres", *place], log_file=self.log_file, env=_ENV)

    def _run(self, *argv: str | Path) -> None:
        with self.log_file.open("ab") as log:
            subprocess.run(argv, cwd="/", env=_ENV, stdout=log, stderr=log, check=True, timeout=2 * TIMEOUT)
