"""A real PostgreSQL, and the DuckDB extensions that read databases."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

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


class Postgres(Service):
    """`admin` needs no password. Any role that a test creates does."""

    is_installed = _BIN.is_dir()

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "postgres")
        self.port = self._ports.reserve()
        # Not in `folder`, which the server's user may be unable to reach.
        self._data = Path(tempfile.mkdtemp(prefix="doorstep-postgres-"))
        if _AS_OWNER:
            shutil.chown(self._data, "postgres", "postgres")

    def execute(self, sql: str) -> None:
        self._run(_BIN / "psql", *self._login, "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--command", sql)

    def wait_until_ready(self) -> None:
        def is_ready() -> bool:
            return subprocess.run([_BIN / "pg_isready", "-q", *self._login], timeout=TIMEOUT).returncode == 0

        self.process.wait_until(is_ready, "PostgreSQL to take connections")

    def close(self) -> None:
        if self.running:
            self.signal(signal.SIGQUIT)  # Unlike a kill, it ends the workers and frees the shared memory.
            self.wait()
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
        place = ["-D", str(self._data), "-h", HOST, "-p", str(self.port), "-k", "", "-F"]
        return Process([*_AS_OWNER, _BIN / "postgres", *place], log_file=self.log_file, env=_ENV)

    def _run(self, *argv: str | Path) -> None:
        with self.log_file.open("ab") as log:
            subprocess.run(argv, cwd="/", env=_ENV, stdout=log, stderr=log, check=True, timeout=2 * TIMEOUT)
