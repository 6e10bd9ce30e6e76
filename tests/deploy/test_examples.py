"""The compose file and the Kubernetes examples. These validate them, and run none."""

import re
import shutil

import pytest
import yaml

from rig.commands import BIN_DIR, doorstep
from rig.deploy.helm import Helm
from rig.deploy.supplies import CHECKOUT, docker_compose, run

pytestmark = pytest.mark.timeout(900)

COMPOSE = CHECKOUT / "config/compose.yaml"
SIDECAR = CHECKOUT / "config/kubernetes/sidecar.yaml"


def test_docker_compose_accepts_the_file_and_not_a_misspelt_one(tmp_path):
    (misspelt := tmp_path / "compose.yaml").write_text(COMPOSE.read_text().replace("read_only", "readonly"))

    codes = [
        run(docker_compose(), "-f", file, "config", check=False).returncode for file in (COMPOSE, misspelt)
    ]

    assert [bool(code) for code in codes] == [False, True]


def test_the_kubernetes_schema_accepts_the_sidecar_and_not_a_misspelt_one(tmp_path):
    (misspelt := tmp_path / SIDECAR.name).write_text(SIDECAR.read_text().replace("replicas", "replica"))

    results = [
        run(BIN_DIR / "kubernetes-validate", "--strict", file, check=False) for file in (SIDECAR, misspelt)
    ]

    assert [bool(result.returncode) for result in results] == [False, True], results


def check_beneath(root, mounts, environment, config=None):
    """Runs `doorstep check --offline` with the container's paths made beneath `root`."""
    for mount in mounts:
        (root / mount.lstrip("/")).mkdir(parents=True, exist_ok=True)
    environment = {
        name: f"{root}{value}" if name.endswith(("_PATH", "_FILE")) else value
        for name, value in environment.items()
    }
    arguments = []
    if config:
        (file := root / "connector.toml").write_text(config.replace('= "/', f'= "{root}/'))
        arguments = [file]
    result = doorstep("check", "--offline", *arguments, env=environment)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", ["orders", "documents"])
def test_the_compose_file_gives_a_daemon_valid_settings(name, tmp_path):
    service = yaml.safe_load(COMPOSE.read_text())["services"][name]
    shutil.copytree(CHECKOUT / "config/flows", tmp_path / "etc/doorstep/flows")
    (tmp_path / "run/secrets").mkdir(parents=True)
    for secret in service["secrets"]:
        (tmp_path / "run/secrets" / secret).write_text("a-token")

    check_beneath(tmp_path, [volume.split(":")[1] for volume in service["volumes"]], service["environment"])


def test_the_sidecar_gives_its_daemon_valid_settings(tmp_path):
    objects = {document["kind"]: document for document in yaml.safe_load_all(SIDECAR.read_text())}
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    (daemon,) = pod["initContainers"]
    mounts = {mount["mountPath"]: mount["name"] for mount in daemon["volumeMounts"]}
    (secrets,) = (tmp_path / path.lstrip("/") for path, name in mounts.items() if name == "secrets")
    secrets.mkdir(parents=True)
    (secrets / "token").write_text("a-token")

    check_beneath(tmp_path, mounts, {pair["name"]: pair["value"] for pair in daemon["env"]})


def test_the_values_for_the_chart_give_each_daemon_valid_settings(tmp_path):
    objects = Helm(4, tmp_path).render((CHECKOUT / "config/kubernetes/values.yaml").read_text())

    for name in ("documents", "orders"):
        pod = objects["Deployment", f"acme-{name}"]["spec"]["template"]["spec"]
        config = objects["ConfigMap", f"acme-{name}"]["data"][f"{name}.toml"]
        for path in re.findall(r'_file = "/(.*)"', config):
            (file := tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_text("postgresql://127.0.0.1/doorstep" if file.name == "url" else "a-secret")
        check_beneath(
            tmp_path, [mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"]], {}, config
        )
