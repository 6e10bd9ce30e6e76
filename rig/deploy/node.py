"""Runs a pod's container with podman, in place of a kubelet. Its volumes become folders."""

import base64
import os
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import httpx

from rig.deploy.kubernetes import Namespace
from rig.deploy.podman import Container, Podman
from rig.ports import HOST, Ports

_LISTEN = "DOORSTEP_HTTP__LISTEN"


class RunningPod:
    def __init__(self, container: Container, spec: dict[str, Any], port: int) -> None:
        self.container = container
        self._spec = spec
        self._port = port

    def get(self, path: str) -> httpx.Response:
        return httpx.get(f"http://{HOST}:{self._port}{path}", trust_env=False)

    def passes(self, probe: str) -> bool:
        """`probe` is a key of the container, such as "readinessProbe"."""
        try:
            return self.get(self._spec[probe]["httpGet"]["path"]).is_success
        except httpx.TransportError:
            return False


class Node:
    """Pods share the host's network, so each listens on a loopback port in place of the one in its spec."""

    def __init__(self, podman: Podman, namespace: Namespace, folder: Path) -> None:
        self.claims: dict[str, Path] = {}
        """The folder behind each claim. One that is not given here gets a new folder."""
        self._podman = podman
        self._namespace = namespace
        self._folder = folder
        self._parts = ExitStack()
        self._ports = self._parts.enter_context(closing(Ports()))

    def run(self, pod: dict[str, Any]) -> RunningPod:
        name, user = pod["metadata"]["name"], pod["spec"]["securityContext"]
        (spec,) = pod["spec"]["containers"]
        limits, port = spec["securityContext"], self._ports.reserve()
        folders = {each["name"]: self._volume(each, name, user["fsGroup"]) for each in pod["spec"]["volumes"]}
        variables = {each["name"]: self._variable(each) for each in spec["env"]} | {_LISTEN: f"{HOST}:{port}"}
        options = [
            *(f"--hostname={name}", "--passwd=false", "--no-healthcheck", "--read-only-tmpfs=false"),
            *(f"--user={user['runAsUser']}:{user['runAsGroup']}", f"--group-add={user['fsGroup']}"),
            f"--read-only={limits['readOnlyRootFilesystem']}",
            f"--stop-timeout={pod['spec']['terminationGracePeriodSeconds']}",
            *["--security-opt=no-new-privileges"] * (not limits["allowPrivilegeEscalation"]),
            *(f"--cap-drop={capability}" for capability in limits["capabilities"]["drop"]),
            *(f"--env={variable}={value}" for variable, value in variables.items()),
        ]
        for mount in spec["volumeMounts"]:
            mode = "ro" if mount.get("readOnly") else "rw"
            options.append(f"--volume={folders[mount['name']]}:{mount['mountPath']}:{mode}")
        container = self._podman.start(*options, command=tuple(spec["args"]), image=spec["image"])
        return RunningPod(self._parts.enter_context(closing(container)), spec, port)

    def close(self) -> None:
        self._parts.close()

    def _variable(self, variable: dict[str, Any]) -> str:
        if "value" in variable:
            return str(variable["value"])
        reference = variable["valueFrom"]["secretKeyRef"]
        return self._data("secret", reference["name"])[reference["key"]].decode()

    def _volume(self, volume: dict[str, Any], pod: str, group: int) -> Path:
        claim = volume.get("persistentVolumeClaim", {}).get("claimName")
        if claim in self.claims:
            return self.claims[claim]
        (folder := Path(self._folder, pod, volume["name"])).mkdir(parents=True)
        os.chown(folder, 0, group)
        folder.chmod(0o2775)
        if claim:
            self.claims[claim] = folder
        elif source := volume.get("configMap"):
            _project(folder, self._data("configMap", source["name"]), source["defaultMode"])
        elif projected := volume.get("projected"):
            files = {
                item["path"]: self._data(kind, source["name"])[item["key"]]
                for each in projected["sources"]
                for kind, source in each.items()
                for item in source["items"]
            }
            _project(folder, files, projected["defaultMode"])
        return folder

    def _data(self, kind: str, name: str) -> dict[str, bytes]:
        data = self._namespace.all(f"{kind.lower()}s")[name]["data"]
        return {
            key: base64.b64decode(text) if kind == "secret" else text.encode() for key, text in data.items()
        }


def _project(folder: Path, files: dict[str, bytes], mode: int) -> None:
    """As a kubelet lays them out: each name at the top is a link into `..data`."""
    for path, body in files.items():
        (file := folder / "..data" / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(body)
        file.chmod(mode)
    for entry in (folder / "..data").iterdir():
        (folder / entry.name).symlink_to(f"..data/{entry.name}")
