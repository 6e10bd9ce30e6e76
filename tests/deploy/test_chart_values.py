"""What the Helm chart makes of its values, and which it refuses. These need no cluster."""

import tomllib

import pytest
import yaml

from connectors.contract import installed_types
from connectors.runtime.settings import settings_model
from gateway_client.config import secret_names
from rig.deploy.helm import CHART, Helm
from rig.deploy.supplies import CHECKOUT

pytestmark = pytest.mark.timeout(900)

SOURCE = {"type": "file", "path": "/inbox"}
CLUSTER = {"url_file": {"secret": "postgres", "key": "url"}}
SECRETS = {name for kind in installed_types() for name in secret_names(settings_model(kind))}
ODD_TEXTS = [
    *("007", "1e3", "true", "null", "no", "2026-01-02", "", " both ends "),
    *("a\"b\\c'", "x\"\nstate_dir = '/tmp'\n[http]", "a\r\n---\nkind: Pod", "# a: [b] {c} *d &e"),
    *("{{ .Release.Name }}", "<no value>", "$(HOME) %s %d", "Objednávka č. 17 日本語 😀"),
    "\x00\x07\x0b\x1b\x7f\x85\x9f\xa0\u2028\ufeff\uffff\t",
]


@pytest.fixture(params=[3, 4], ids="helm {}".format)
def helm(request, tmp_path):
    return Helm(request.param, tmp_path)


def connector(name="orders", config=None, **more):
    return {"name": name, "config": {"source": SOURCE, **(config or {})}, **more}


def values(*connectors, **more):
    return {"image": {"repository": "localhost/doorstep"}, "connectors": list(connectors), **more}


def config_of(objects, name="orders"):
    return tomllib.loads(objects["ConfigMap", f"acme-{name}"]["data"][f"{name}.toml"])


def pod_of(objects, name="orders"):
    return objects["Deployment", f"acme-{name}"]["spec"]["template"]


def test_the_example_passes_lint(helm):
    result = helm(
        "lint", "--strict", CHART, "--kube-version=1.34.0", "-f", CHECKOUT / "config/kubernetes/values.yaml"
    )

    assert result.returncode == 0, result.stdout + result.stderr


def test_the_chart_has_the_version_of_the_package():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]

    assert (chart["version"], chart["appVersion"]) == (version, version)


def test_text_stays_text_as_a_key_or_a_value_at_any_depth(helm):
    table = {text: text for text in ODD_TEXTS}
    config = {"vars": table, "texts": ODD_TEXTS, "expect": [table, {"inner": [table]}], "a.b": {"c d": table}}

    assert config_of(helm.render(values(connector(config=config)))) == {"source": SOURCE, **config}


def test_numbers_keep_their_type_and_every_digit(helm):
    numbers = {
        "zero": 0,
        "one": 1,
        "million": 1_000_000,
        "large": 2**53 - 1,
        "below": -8,
        "part": 0.25,
        "tiny": 1e-7,
    }
    config = {"numbers": numbers, "list": [{"n": 16_777_216}], "off": False, "table": {}, "none": []}

    rendered = config_of(helm.render(values(connector(config=config)), "--set=defaults.config.given=8"))

    assert rendered == {"source": SOURCE, "given": 8, **config}
    assert {key: type(n) for key, n in rendered["numbers"].items()} == {
        key: type(n) for key, n in numbers.items()
    }
    assert (type(rendered["given"]), type(rendered["list"][0]["n"])) == (int, int)


@pytest.mark.parametrize("name", ["123", "true", "null", "no"])
def test_a_name_that_looks_like_no_text_stays_text(helm, name):
    given = connector(
        name, storage={"existingClaim": name}, podLabels={"team": name}, serviceAccountName=name
    )

    pod = pod_of(helm.render(values(given)), name)

    assert (
        pod["metadata"]["labels"]["app.kubernetes.io/component"] == pod["metadata"]["labels"]["team"] == name
    )
    assert (
        pod["spec"]["volumes"][1]["persistentVolumeClaim"]["claimName"]
        == pod["spec"]["serviceAccountName"]
        == name
    )


def test_a_connector_overrides_the_defaults_even_with_false_zero_or_null_and_spares_the_next(helm):
    shared = {"door": {"probe": True, "flow": "all", "tls": {"ca_file": "/ca"}}, "cluster": CLUSTER}
    own = {"door": {"probe": False, "flow": None, "tls": {"ca_file": None}}, "cluster": None}
    first = connector(config=own, replicas=0, podSecurityContext={"runAsUser": None})

    objects = helm.render(values(first, connector("next"), defaults={"config": shared, "replicas": 2}))

    assert config_of(objects) == {"source": SOURCE, "door": {"probe": False, "tls": {}}}
    assert config_of(objects, "next")["door"] == shared["door"]
    assert [objects["Deployment", f"acme-{name}"]["spec"]["replicas"] for name in ("orders", "next")] == [
        0,
        2,
    ]
    users = [pod_of(objects, name)["spec"]["securityContext"].get("runAsUser") for name in ("orders", "next")]
    assert users == [None, 10001]


def test_a_pod_gets_only_the_keys_that_its_config_names_and_each_once(helm):
    token, flow = {"secret": "platform", "key": "token"}, {"configMap": "flows", "key": "orders.md"}
    config = {"door": {"token_file": token, "flow_file": flow}, "sinks": {"proxy": {"token_file": token}}}

    objects = helm.render(values(connector(config=config), connector("next")))

    assert config_of(objects)["door"] == {
        "token_file": "/run/doorstep/secret/platform/token",
        "flow_file": "/run/doorstep/configMap/flows/orders.md",
    }
    assert pod_of(objects)["spec"]["volumes"][2]["projected"]["sources"] == [
        {
            "configMap": {
                "name": "flows",
                "items": [{"key": "orders.md", "path": "configMap/flows/orders.md"}],
            }
        },
        {"secret": {"name": "platform", "items": [{"key": "token", "path": "secret/platform/token"}]}},
    ]
    assert len(pod_of(objects, "next")["spec"]["volumes"]) == 2


@pytest.mark.parametrize("key", sorted(SECRETS - {"url"}))
def test_every_secret_of_every_type_is_refused_unquoted(helm, key):
    """`url` is one only under `cluster`, which `BAD_VALUES` has."""
    with pytest.raises(ValueError, match=rf"config.sinks.audit.{key} is a secret.* {key}_file") as refusal:
        helm.render(values(connector(config={"sinks": {"audit": {key: "hush"}}})))

    assert "hush" not in str(refusal.value)


BAD_VALUES = {
    "image.repository is missing": {"connectors": [connector()]},
    "connectors is empty": values(),
    "two connectors have this name": values(connector(), connector()),
    "Set replicas to 1, or add config.cluster": values(connector(replicas=2)),
    "several replicas cannot share": values(connector(), defaults={"replicas": 2}),
    "url_file is missing": values(connector(config={"cluster": {}})),
    "cluster.url is a secret": values(connector(config={"cluster": CLUSTER | {"url": "hush"}})),
    "all pods one label": values(connector(config={"cluster": CLUSTER | {"replica": "a"}})),
    "would go unused": values(connector(config={"cluster": CLUSTER}, storage={"existingClaim": "a"})),
    "on the claim acme-orders": values(
        connector(), connector("next", storage={"existingClaim": "acme-orders"})
    ),
    "source.type is missing": values({"name": "orders"}),
    "config.state_dir cannot be set": values(connector(config={"state_dir": "/tmp"})),
    "config.http cannot be set": values(connector(config={"http": {"listen": "127.0.0.1:1"}})),
    "env.DOORSTEP_STATE_DIR would override": values(
        connector(env={"DOORSTEP_STATE_DIR": {"secretKeyRef": {"name": "a", "key": "b"}}})
    ),
    "63 characters": values(connector("a" * 59)),
    "like the chart's own": values(connector(volumes=[{"name": "doorstep-state", "emptyDir": {}}])),
    "Authorization is a secret": values(connector(config={"door": {"headers": {"Authorization": "hush"}}})),
    "URL with a password": values(connector(config={"vars": {"url": "https://user:hush@example.com"}})),
    "token_file names no key": values(connector(config={"door": {"token_file": {"secret": "platform"}}})),
    "ca_file names no key": values(connector(config={"door": {"ca_file": {"secret": "a", "key": "../b"}}})),
    "loses its last digits": values(connector(config={"vars": {"id": 2**53 + 1}})),
    "has an empty item": values(connector(config={"vars": {"list": ["a", None]}})),
    # The schema's.
    "replica'": values(connector(replica=2)),
    "/connectors/0/replicas": values(connector(replicas=1.5)),
    "/connectors/0/name": values(connector("Orders_EU")),
    "/image/tag": values(connector(), image={"repository": "a", "tag": 1.10}),
    "/env/DOORSTEP_DOOR__TOKEN": values(connector(env={"DOORSTEP_DOOR__TOKEN": "hush"})),
    "/storage/accessMode": values(connector(storage={"accessMode": "ReadWriteMany"})),
    "/storage/size": values(connector(storage={"size": "5GB"})),
}


@pytest.mark.parametrize("words", BAD_VALUES)
def test_bad_values_are_refused_with_the_cause(helm, words):
    with pytest.raises(ValueError, match=words) as refusal:
        helm.render(BAD_VALUES[words])

    assert "hush" not in str(refusal.value)
