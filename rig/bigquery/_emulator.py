"""The third-party `bqemulator`, which runs GoogleSQL on DuckDB."""

import os
import subprocess
import sys
from pathlib import Path

import httpx

from rig.duckdb import OLDEST, oldest_duckdb, packages
from rig.ports import HOST, is_listening
from rig.process import Process
from rig.service import Service
from rig.waiting import TIMEOUT

# What it imports beyond our own environment. With all that it declares, the install is several times as long.
_REQUIREMENTS = (
    "--no-compile",
    "bqemulator==1.4.0",
    "fastapi==0.168.5",
    "fastavro==1.14.0",
    "google-cloud-bigquery-storage==2.44.0",
    "grpcio-health-checking==1.80.1",
    "numpy==2.4.6",
    "opentelemetry-api==1.46.2",
    "opentelemetry-sdk==1.46.2",
    "opentelemetry-semantic-conventions==0.67b2",
    "sqlglot==30.11.0",
    f"duckdb-extension-spatial=={OLDEST}",
)


def install_emulator() -> list[Path] | None:
    """Its PYTHONPATH. None if it cannot be had."""
    emulator, duckdb = packages("bqemulator-1.4.0", *_REQUIREMENTS), oldest_duckdb()
    return [emulator, duckdb] if emulator and duckdb else None


class Emulator(Service):
    project = "acme-data"

    def __init__(self, folder: Path, python_path: list[Path]) -> None:
        super().__init__(folder, "bqemulator")
        self.port, self._grpc_port = self._ports.reserve(), self._ports.reserve()
        self.url = f"http://{HOST}:{self.port}"
        self._spatial = next(python_path[0].rglob("spatial.duckdb_extension"))
        self._env = {
            "HOME": str(self.folder),
            "PYTHONPATH": os.pathsep.join(map(str, python_path)),
            "BQEMU_ENABLE_FORMAT_EXTENSIONS": "false",
        }

    def post(self, path: str, body: object) -> None:
        url = f"{self.url}/bigquery/v2/projects/{self.project}/{path}"
        reply = httpx.post(url, json=body, timeout=TIMEOUT, trust_env=False)
        if reply.is_error or "errors" in reply.json():
            raise RuntimeError(reply.text)

    def execute(self, sql: str) -> None:
        self.post("queries", {"query": sql, "useLegacySql": False})

    def wait_until_ready(self) -> None:
        self.process.wait_until(lambda: is_listening(self.port), "the emulator to listen", 3 * TIMEOUT)

    def _launch(self) -> Process:
        # Unless it finds this extension installed, it tries to download it.
        install = [sys.executable, "-c", "import duckdb, sys; duckdb.install_extension(sys.argv[1])"]
        subprocess.run([*install, self._spatial], env=self._env, cwd=self.folder, check=True, timeout=TIMEOUT)
        addresses = [f"--rest-host={HOST}", f"--rest-port={self.port}"]
        addresses += [f"--grpc-host={HOST}", f"--grpc-port={self._grpc_port}"]
        argv = [sys.executable, "-m", "bqemulator", "start", "--ephemeral", f"--project={self.project}"]
        return Process([*argv, *addresses], log_file=self.log_file, env=self._env)
