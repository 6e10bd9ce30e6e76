"""Helm from conda-forge, and Doorstep's chart."""

import os
import subprocess
from pathlib import Path
from typing import Any

import yaml

from rig.deploy.supplies import CHECKOUT, conda_forge_programs

CHART = CHECKOUT / "packaging/helm/doorstep"
_DEADLINE = 120


class Helm:
    """It knows no cluster but the one in `kubeconfig`, and keeps its own files in `folder`."""

    def __init__(self, major: int, folder: Path, kubeconfig: Path | None = None) -> None:
        self._program = conda_forge_programs(f"helm-{major}", f"kubernetes-helm {major}.*") / "helm"
        self._folder = folder
        self._env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        self._env["KUBECONFIG"] = str(kubeconfig or folder / "no-cluster")

    def __call__(self, *arguments: str | Path, values: object = None) -> subprocess.CompletedProcess[str]:
        """`values` is the text of a values file, or what to write in one."""
        argv = [self._program, *arguments]
        if values is not None:
            file = self._folder / "values.yaml"
            # All in quotes: PyYAML would leave bare some texts that Helm reads otherwise, such as n and 1e3.
            text = values if isinstance(values, str) else yaml.safe_dump(values, default_style='"')
            file.write_text(text, "utf-8")
            argv += ["--values", file]
        return subprocess.run(argv, env=self._env, capture_output=True, encoding="utf-8", timeout=_DEADLINE)

    def render(self, values: object, *options: str, release: str = "acme") -> dict[tuple[str, str], Any]:
        """The objects by kind and name. Raises `ValueError` with Helm's complaint."""
        result = self("template", release, CHART, "--kube-version=1.34.0", *options, values=values)
        if result.returncode:
            raise ValueError(result.stderr)
        objects = filter(None, yaml.safe_load_all(result.stdout))
        return {(each["kind"], each["metadata"]["name"]): each for each in objects}
