"""MinIO and SeaweedFS from conda-forge."""

import itertools
import json
import os
import time
from functools import partial
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote, unquote_plus
from xml.etree import ElementTree

import httpx

from connectors.sources._sigv4 import Signer
from rig.install import from_conda_forge, install_once
from rig.ports import HOST
from rig.process import Process
from rig.service import Service
from rig.waiting import TIMEOUT

_CACHE = Path(__file__).parents[2] / ".cache"
KEY_ID, SECRET, BUCKET = "doorstep-test", "hush-of-the-object-store", "drop"


class ObjectStore(Service):
    package: ClassVar[str]
    honours_conditions: ClassVar[bool]
    """Whether a DELETE with another version's `If-Match` leaves the object."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, type(self).__name__.lower())
        self.port = self._ports.reserve()
        self.url = f"http://{HOST}:{self.port}"
        self._bin = _CACHE / self.name / "bin"
        self._client = httpx.Client(base_url=self.url, timeout=TIMEOUT, trust_env=False)
        self._numbers = itertools.count(1)

    @classmethod
    def is_installed(cls) -> bool:
        """It installs it, if it can."""
        prefix = _CACHE / cls.__name__.lower()
        return install_once(
            f"{cls.__name__} from conda-forge", prefix, partial(from_conda_forge, cls.package, prefix)
        )

    def source(self) -> dict[str, Any]:
        key = {"access_key_id": KEY_ID, "secret_access_key": SECRET}
        unique = {} if self.honours_conditions else {"names_are_unique": True}
        return {"type": "s3", "endpoint": self.url, "bucket": BUCKET, **key, **unique}

    def new_place(self) -> "Prefix":
        return Prefix(self, f"place-{next(self._numbers)}")

    def send(self, method: str, key: str, body: bytes = b"", **query: str) -> httpx.Response:
        pairs = (f"{name.replace('_', '-')}={quote(value, '')}" for name, value in sorted(query.items()))
        target = (
            f"/{BUCKET}/{quote(os.fsencode(key))}".removesuffix("" if key else "/")
            + "?" * bool(query)
            + "&".join(pairs)
        )
        host = {"host": f"{HOST}:{self.port}"}
        headers = Signer(KEY_ID, SECRET, "us-east-1").headers(method, target, host, body, time.time())
        return self._client.request(method, target, headers=headers, content=body)

    def keys(self, prefix: str) -> list[str]:
        keys: list[str] = []
        more: dict[str, str] = {}
        while True:
            reply = self.send("GET", "", b"", list_type="2", prefix=prefix, encoding_type="url", **more)
            page = ElementTree.fromstring(reply.raise_for_status().content)
            keys += (unquote_plus(key.text or "") for key in page.iterfind("{*}Contents/{*}Key"))
            if page.findtext("{*}IsTruncated") != "true":
                return [key for key in keys if not key.endswith("/")]
            more = {"continuation_token": page.findtext("{*}NextContinuationToken", "")}

    def wait_until_ready(self) -> None:
        def takes_objects() -> bool:
            try:
                return (
                    self.send("PUT", "").status_code in (200, 409)
                    and self.send("PUT", "ready", b"x").is_success
                )
            except httpx.TransportError:
                return False

        self.process.wait_until(takes_objects, f"{self.name} to take objects", 2 * TIMEOUT)

    def close(self) -> None:
        super().close()
        self._client.close()


class MinIO(ObjectStore):
    package, honours_conditions = "minio-server", False

    def _launch(self) -> Process:
        env = {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET, "HOME": str(self.folder)}
        env |= {
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CI_CD": "on",
            "PATH": os.environ["PATH"],
        }
        argv = [str(self._bin / "minio"), "server", "--quiet", "--address", f"{HOST}:{self.port}", "data"]
        return Process(argv, log_file=self.log_file, env=env)


class SeaweedFS(ObjectStore):
    package, honours_conditions = "seaweedfs", True

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        parts = (
            "master.port",
            "master.port.grpc",
            "volume.port",
            "volume.port.grpc",
            "filer.port",
            "filer.port.grpc",
        )
        self._options = [f"-{part}={self._ports.reserve()}" for part in (*parts, "s3.port.grpc")]
        identity = {
            "name": "test",
            "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}],
            "actions": ["Admin"],
        }
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def wait_until_ready(self) -> None:
        """It takes a first object at once, but stalls on others until its seven first volumes are made."""
        super().wait_until_ready()
        self.process.wait_until(lambda: any(self.folder.glob(f"{BUCKET}_7.dat")), "its volumes", 2 * TIMEOUT)

    def _launch(self) -> Process:
        options = (
            f"-ip={HOST} -ip.bind={HOST} -dir=. -s3 -s3.config=s3.json -s3.port={self.port} "
            "-s3.port.iceberg=0 -master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=256 "
            "-volume.max=32 -volume.minFreeSpace=0"
        )
        argv = [str(self._bin / "weed"), "server", *options.split(), *self._options]
        return Process(argv, log_file=self.log_file, env={"HOME": str(self.folder)})


class Prefix:
    page_size = 1000

    def __init__(self, store: ObjectStore, name: str) -> None:
        self.store = store
        self.inbox, self.archive = f"{name}/in", f"{name}/archive"

    def settings(self) -> dict[str, Any]:
        return self.store.source() | {"path": self.inbox}

    def put(self, name: str, body: bytes, mtime: float | None = None) -> None:
        """A store sets the time itself."""
        self.store.send("PUT", f"{self.inbox}/{name}", body).raise_for_status()

    def remove(self, name: str) -> None:
        self.store.send("DELETE", f"{self.inbox}/{name}").raise_for_status()

    def files(self) -> dict[str, bytes]:
        return self._objects(f"{self.inbox}/")

    def archived(self) -> dict[str, bytes]:
        return self._objects(f"{self.archive}/")

    def _objects(self, prefix: str) -> dict[str, bytes]:
        replies = {key.removeprefix(prefix): self.store.send("GET", key) for key in self.store.keys(prefix)}
        return {name: reply.content for name, reply in replies.items() if reply.is_success}
