"""The Helm chart on a real API server, and its pods under podman."""

import json
from contextlib import closing

import pytest

from rig.deploy.helm import CHART, Helm
from rig.deploy.kubernetes import ControlPlane
from rig.deploy.node import Node
from rig.deploy.podman import IMAGE
from rig.deploy.supplies import CHECKOUT
from rig.postgres import Postgres
from rig.waiting import wait_until

pytestmark = pytest.mark.timeout(900)

EXAMPLE = (CHECKOUT / "config/kubernetes/values.yaml").read_text()
PATIENCE = 120


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    with closing(ControlPlane(tmp_path_factory.mktemp("kubernetes"))) as plane:
        define_service_monitors(plane.start())
        yield plane


def define_service_monitors(plane):
    """A stand-in for the Prometheus Operator's definition. It takes any fields."""
    path, name = (
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        "servicemonitors.monitoring.coreos.com",
    )
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    plane.request("POST", path, {"metadata": {"name": name}, "spec": spec})

    def is_established():
        conditions = plane.request("GET", f"{path}/{name}")["status"]["conditions"] or []
        return ("Established", "True") in {(each["type"], each["status"]) for each in conditions}

    wait_until(is_established, "ServiceMonitors to be served")


@pytest.fixture
def namespace(control_plane):
    return control_plane.new_namespace()


@pytest.fixture
def helm(request, control_plane, namespace, tmp_path):
    """helm(*arguments) works in the namespace, and must succeed. A test may ask for a major version."""
    program = Helm(getattr(request, "param", 4), tmp_path, control_plane.kubeconfig)

    def helm(*arguments, values=None):
        result = program(*arguments, f"--namespace={namespace.name}", values=values)
        assert (result.returncode, result.stderr) == (0, "")

    return helm


both_helms = pytest.mark.parametrize("helm", [3, 4], indirect=True, ids="helm {}".format)


def wait_for_pods(namespace, connector, count, but=()):
    """Until it has just so many, and none of `but`."""
    old = {pod["metadata"]["name"] for pod in but}

    def pods():
        found = {
            name: pod for name, pod in namespace.all("pods").items() if name.startswith(f"acme-{connector}-")
        }
        return len(found) == count and old.isdisjoint(found) and [*found.values()]

    return wait_until(pods, f"{count} new pods of {connector}", PATIENCE)


def selects(selector, thing):
    return selector.items() <= thing["metadata"]["labels"].items()


@both_helms
def test_the_example_gives_restricted_pods_with_a_volume_or_a_budget(helm, namespace):
    helm("install", "acme", CHART, "--set=serviceMonitor.enabled=true", values=EXAMPLE)

    (single,), replicas = wait_for_pods(namespace, "documents", 1), wait_for_pods(namespace, "orders", 3)
    claims = namespace.all("persistentvolumeclaims")
    assert {name: claim["spec"]["accessModes"] for name, claim in claims.items()} == {
        "acme-documents": ["ReadWriteOncePod"]
    }
    assert single["spec"]["volumes"][1]["persistentVolumeClaim"] == {"claimName": "acme-documents"}
    assert [pod["spec"]["volumes"][1]["emptyDir"] for pod in replicas] == [{"sizeLimit": "5Gi"}] * 3

    def budgets():
        return {
            name: each["status"]["desiredHealthy"]
            for name, each in namespace.all("poddisruptionbudgets").items()
        }

    wait_until(lambda: budgets() == {"acme-orders": 2}, "the budget to count the replicas", PATIENCE)
    monitor = namespace.all("servicemonitors")["acme"]["spec"]
    for name, pods in (("documents", [single]), ("orders", replicas)):
        service = namespace.all("services")[f"acme-{name}"]
        (port,), (listener,) = service["spec"]["ports"], pods[0]["spec"]["containers"][0]["ports"]
        assert [pod for pod in (single, *replicas) if selects(service["spec"]["selector"], pod)] == pods
        assert selects(monitor["selector"]["matchLabels"], service)
        assert service["metadata"]["labels"][monitor["jobLabel"]] == "doorstep"
        assert (monitor["endpoints"][0]["port"], port["targetPort"]) == (port["name"], listener["name"])
        listen = {"name": "DOORSTEP_HTTP__LISTEN", "value": f"0.0.0.0:{listener['containerPort']}"}
        assert listen in pods[0]["spec"]["containers"][0]["env"]


def test_the_namespace_would_refuse_a_pod_that_is_not_hardened(helm, namespace):
    helm("install", "acme", CHART, values=EXAMPLE)
    (pod,) = wait_for_pods(namespace, "documents", 1)
    del pod["spec"]["containers"][0]["securityContext"]

    with pytest.raises(LookupError, match="violates PodSecurity"):
        namespace.create("pods", "soft", spec=pod["spec"])


@both_helms
def test_a_changed_config_replaces_that_connectors_pod_and_ends_the_old_one_first(helm, namespace):
    helm("install", "acme", CHART, values=EXAMPLE)
    old = wait_for_pods(namespace, "documents", 1)

    helm("upgrade", "acme", CHART, values=EXAMPLE.replace("flow: documents", "flow: letters"))

    wait_for_pods(namespace, "documents", 1, but=old)
    generations = {
        name: each["metadata"]["generation"] for name, each in namespace.all("deployments").items()
    }
    assert generations == {"acme-documents": 2, "acme-orders": 1}

    def scalings():
        events = [
            each
            for each in namespace.all("events").values()
            if each["involvedObject"]["name"] == "acme-documents"
        ]
        return [each["message"].split()[1] for each in events]

    wait_until(lambda: len(scalings()) == 3, "three events of the deployment", PATIENCE)
    assert scalings() == ["up", "down", "up"]


@both_helms
def test_the_state_outlives_a_move_to_a_cluster_and_an_uninstall(helm, namespace):
    def state():
        return namespace.all("persistentvolumeclaims")["acme-documents"]["metadata"]

    helm("install", "acme", CHART, values=EXAMPLE)
    old, first = wait_for_pods(namespace, "documents", 1), state()

    cluster = json.dumps({"url_file": {"secret": "postgres", "key": "url"}})
    helm(
        "upgrade",
        "acme",
        CHART,
        f"--set-json=defaults.config.cluster={cluster}",
        "--set=defaults.replicas=2",
        values=EXAMPLE,
    )
    wait_for_pods(namespace, "documents", 2, but=old)
    helm("uninstall", "acme")
    assert not namespace.all("deployments")
    helm("install", "acme", CHART, values=EXAMPLE)

    assert (state()["uid"], state().get("deletionTimestamp")) == (first["uid"], None)


@pytest.fixture
def node(podman, namespace, inbox, tmp_path):
    with closing(Node(podman, namespace, tmp_path / "node")) as node:
        node.claims["inbox"] = inbox.path
        yield node


@pytest.fixture
def values(namespace, door):
    """One connector, `documents`, which reads the inbox."""
    namespace.create(
        "secrets", "platform", stringData={"token": "a-token\n", "headers": '{"X-Api-Key": "a-key"}'}
    )
    config = {
        "source": {"type": "file", "path": "/inbox"},
        "door": door.settings(token_file={"secret": "platform", "key": "token"}) | {"token": None},
        "history": {"max_size": 100_000_000},
    }
    connector = {
        "name": "documents",
        "config": config,
        "env": {"DOORSTEP_DOOR__HEADERS": {"secretKeyRef": {"name": "platform", "key": "headers"}}},
        "volumes": [{"name": "inbox", "persistentVolumeClaim": {"claimName": "inbox"}}],
        "volumeMounts": [{"name": "inbox", "mountPath": "/inbox", "readOnly": True}],
    }
    return {"image": {"repository": IMAGE, "tag": "latest"}, "connectors": [connector]}


def test_a_pod_delivers_and_its_successor_repeats_nothing(helm, namespace, node, values, door, inbox):
    inbox.put("a.txt", b"a")
    helm("install", "acme", CHART, values=values)
    pods = wait_for_pods(namespace, "documents", 1)

    first = node.run(pods[0])

    (post,) = door.wait_for_accepted()
    assert (post.headers["authorization"], post.headers["x-api-key"]) == ("Bearer a-token", "a-key")
    wait_until(
        lambda: all(map(first.passes, ["startupProbe", "livenessProbe", "readinessProbe"])), "the probes"
    )
    assert 'doorstep_build_info{connector="documents"' in first.get("/metrics").text
    assert first.container.exec("doorstep", "status", "/etc/doorstep/documents.toml").returncode == 0
    shown = json.dumps([namespace.all("configmaps"), namespace.all("deployments"), first.container.log])
    assert ("a-token" in shown, "a-key" in shown) == (False, False)

    values["connectors"][0]["config"]["door"]["flow"] = "letters"
    helm("upgrade", "acme", CHART, values=values)
    first.container.do("stop")
    assert first.container["State.ExitCode"] == "0"
    inbox.put("b.txt", b"b")
    node.run(wait_for_pods(namespace, "documents", 1, but=pods)[0])

    assert "letters" in door.wait_for_accepted(2)[1].path
    assert door.bodies == [b"a", b"b"]


def test_an_outage_makes_a_pod_unready_and_leaves_it_alive(helm, namespace, node, values, door, inbox):
    door.answer(503)
    inbox.put("a.txt", b"a")
    helm("install", "acme", CHART, values=values)

    pod = node.run(wait_for_pods(namespace, "documents", 1)[0])

    door.wait_for_posts()
    wait_until(lambda: not pod.passes("readinessProbe"), "the pod to be unready")
    assert pod.passes("livenessProbe")


def test_two_replicas_share_a_state_that_outlives_their_pods(
    helm, namespace, node, values, door, inbox, adopt, tmp_path
):
    postgres = adopt(Postgres(tmp_path / "postgres")).start()
    database = postgres.new_database()
    namespace.create("secrets", "postgres", stringData={"url": database.url()})
    (connector,) = values["connectors"]
    connector["replicas"] = 2
    connector["config"]["cluster"] = {"url_file": {"secret": "postgres", "key": "url"}, "lease": "10m"}
    inbox.put("a.txt", b"a")
    helm("install", "acme", CHART, values=values)
    pods = wait_for_pods(namespace, "documents", 2)

    leader = node.run(pods[0])
    door.wait_for_accepted()
    standby = node.run(pods[1])

    wait_until(
        lambda: standby.passes("readinessProbe") and standby.get("/readyz").text == "standby\n", "a standby"
    )
    status = standby.container.exec("doorstep", "status", "/etc/doorstep/documents.toml").stdout
    assert [pod["metadata"]["name"] in status for pod in pods] == [True, True], status
    assert list(node.claims) == ["inbox"]

    # Long before the lease ends, so the leader gave up its claim within the grace period.
    leader.container.do("stop")
    inbox.put("b.txt", b"b")
    door.wait_for_accepted(2)
    standby.container.do("stop")
    assert [pod.container["State.ExitCode"] for pod in (leader, standby)] == ["0", "0"]

    connector["config"]["door"]["flow"] = "letters"
    helm("upgrade", "acme", CHART, values=values)
    inbox.put("c.txt", b"c")
    successor = node.run(wait_for_pods(namespace, "documents", 2, but=pods)[0])
    assert "letters" in door.wait_for_accepted(3)[2].path
    assert door.bodies == [b"a", b"b", b"c"]

    postgres.crash()
    inbox.put("d.txt", b"d")
    wait_until(lambda: not successor.passes("readinessProbe"), "the pod to miss its database", PATIENCE)
    assert successor.passes("livenessProbe")
    assert database.password not in "".join(pod.container.log for pod in (leader, standby, successor))
