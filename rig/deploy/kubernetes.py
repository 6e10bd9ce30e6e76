"""A Kubernetes control plane from conda-forge, on loopback. It has no node, so its pods stay pending."""

import json
import secrets
import ssl
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self

import httpx

from rig.certificates import Certificates
from rig.deploy.supplies import conda_forge_programs
from rig.ports import HOST, Ports
from rig.process import Process
from rig.waiting import TIMEOUT

_START_DEADLINE = 180
_CONTROLLERS = "deployment,replicaset,disruption,serviceaccount,garbagecollector,pvc-protection"
_GROUPS = {"deployments": "apis/apps/v1", "poddisruptionbudgets": "apis/policy/v1"}
_GROUPS["servicemonitors"] = "apis/monitoring.coreos.com/v1"


class ControlPlane:
    """etcd, the API server, and the controllers that make a Deployment's pods."""

    def __init__(self, folder: Path) -> None:
        self.kubeconfig = folder / "kubeconfig"
        self._folder = folder
        self._parts = ExitStack()
        self._ports = self._parts.enter_context(closing(Ports()))
        self._certificates = Certificates(folder)
        self._port, self._token = self._ports.reserve(), secrets.token_hex()
        self._client = httpx.Client(
            base_url=f"https://{HOST}:{self._port}",
            headers={"Authorization": f"Bearer {self._token}"},
            verify=ssl.create_default_context(cafile=self._certificates.ca_file),
            timeout=TIMEOUT,
            trust_env=False,
        )
        self._parts.enter_context(self._client)

    def start(self) -> Self:
        programs = conda_forge_programs("kubernetes", "kubernetes-server 1.34.*")
        server = self._start_api_server(programs, self._start_etcd())
        server.wait_until(self._is_ready, "the API server to be ready", _START_DEADLINE)
        self._write_kubeconfig()
        self._launch(
            programs / "kube-controller-manager",
            *(f"--kubeconfig={self.kubeconfig}", f"--controllers={_CONTROLLERS}"),
            *("--secure-port=0", "--leader-elect=false"),
        )
        return self

    def close(self) -> None:
        self._parts.close()

    def request(self, method: str, path: str, body: object = None) -> Any:
        reply = self._client.request(method, path, json=body)
        if reply.is_error:
            raise LookupError(f"{method} {path}: {reply.text}")
        return reply.json()

    def new_namespace(self) -> "Namespace":
        """It admits only pods that meet the Pod Security Standard "restricted"."""
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        made = self.request(
            "POST", "/api/v1/namespaces", {"metadata": {"generateName": "test-", "labels": labels}}
        )
        return Namespace(self, made["metadata"]["name"])

    def _start_etcd(self) -> str:
        clients, peers = (f"http://{HOST}:{self._ports.reserve()}" for _ in range(2))
        self._launch(
            conda_forge_programs("etcd", "etcd >=3.4") / "etcd",
            *(f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
            *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
            *(f"--initial-cluster=default={peers}", "--data-dir=etcd"),
        )
        return clients

    def _start_api_server(self, programs: Path, etcd: str) -> Process:
        (tokens := self._folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        certificate, key = self._certificates.server_cert_file, self._certificates.server_key_file
        return self._launch(
            programs / "kube-apiserver",
            *(f"--bind-address={HOST}", f"--advertise-address={HOST}", f"--secure-port={self._port}"),
            *(f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}"),
            *(f"--service-account-key-file={certificate}", f"--service-account-signing-key-file={key}"),
            *(f"--etcd-servers={etcd}", f"--token-auth-file={tokens}", "--authorization-mode=RBAC"),
            f"--service-account-issuer={self._client.base_url}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--endpoint-reconciler-type=none",  # The others refuse a loopback address.
        )

    def _launch(self, program: Path, *arguments: str) -> Process:
        process = Process([program, *arguments], log_file=self._folder / f"{program.name}.log", env={})
        self._parts.callback(process.kill)
        return process

    def _is_ready(self) -> bool:
        with suppress(httpx.TransportError):
            return self._client.get("/readyz").is_success
        return False

    def _write_kubeconfig(self) -> None:
        cluster = {
            "server": str(self._client.base_url),
            "certificate-authority": str(self._certificates.ca_file),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))


class Namespace:
    """A `resource` is spelt as in a URL, such as "configmaps"."""

    def __init__(self, control_plane: ControlPlane, name: str) -> None:
        self.name = name
        self._control_plane = control_plane

    def all(self, resource: str) -> dict[str, Any]:
        """By name."""
        found = self._control_plane.request("GET", self._path(resource))
        return {each["metadata"]["name"]: each for each in found["items"]}

    def create(self, resource: str, name: str, **fields: object) -> None:
        self._control_plane.request("POST", self._path(resource), {"metadata": {"name": name}, **fields})

    def _path(self, resource: str) -> str:
        return f"/{_GROUPS.get(resource, 'api/v1')}/namespaces/{self.name}/{resource}"
