"""The shipped alert rules and dashboard, against a real Prometheus that scrapes a real daemon."""

import json
import re
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import httpx
import pytest
import yaml

from connectors.runtime.store import Store
from rig.commands import doorstep
from rig.fleet import Fleet
from rig.ports import HOST
from rig.process import Process
from rig.service import Service

MONITORING = Path(__file__).parents[2] / "config" / "monitoring"
RULES = MONITORING / "alerts.yml"
BUFFERED = {"buffer": "64KiB"}
OF_A_FOLDER = {"doorstep_up"}
"""A daemon on its own has no such series. The test of a folder sees its alert."""


class Prometheus(Service):
    def __init__(self, folder, target):
        super().__init__(folder, "prometheus")
        self.address = f"{HOST}:{self._ports.reserve()}"
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES)],
            "scrape_configs": [{"job_name": "doorstep", "static_configs": [{"targets": [target]}]}],
        }
        (self.folder / "prometheus.yml").write_text(yaml.safe_dump(config))

    def _launch(self):
        options = [f"--web.listen-address={self.address}", "--storage.tsdb.path=data"]
        return Process(["prometheus", "--config.file=prometheus.yml", *options], log_file=self.log_file)

    def query(self, expression):
        with suppress(httpx.TransportError):
            url = f"http://{self.address}/api/v1/query"
            response = httpx.get(url, params={"query": expression}, trust_env=False)
            assert response.status_code != 400, response.text
            return response.json()["data"]["result"] if response.is_success else []

    def wait_for(self, expression):
        return self.process.wait_until(lambda: self.query(expression), f"a result for {expression}", 60)


@pytest.fixture
def held(request, start_daemon, inbox, door):
    """A daemon whose message has been refused for ten minutes, by its state."""
    door.answer(422)
    inbox.put("order.json", b"{}".ljust(60_000))
    sink = door.settings(**getattr(request, "param", {}))
    daemon = start_daemon(
        source=inbox.source(),
        door=sink,
        http={"listen": f"{HOST}:0"},
        expect=[{"name": "orders", "every": "1d"}],
    )
    daemon.wait_for("refused")
    daemon.stop()
    with closing(Store(daemon.state_dir / "parked.db")) as store:
        (record,) = store.still_at_source()
        record.since -= 600
        store.save(record)
    return daemon.start()


@pytest.fixture
def prometheus(adopt, tmp_path, held):
    target = held.wait_for("listening")["url"].removeprefix("http://")
    return adopt(Prometheus(tmp_path / "prometheus", target)).start()


def test_the_alert_for_a_held_message_fires_and_parking_it_ends_that(prometheus, held):
    (alert,) = prometheus.wait_for('ALERTS{alertname="DoorstepMessageHeld", alertstate="firing"}')
    assert alert["metric"]["connector"] == "orders"

    assert held.command("park").returncode == 0
    prometheus.wait_for('ALERTS{alertname="DoorstepMessagesParked", alertstate="firing"}')
    prometheus.wait_for('absent(ALERTS{alertname="DoorstepMessageHeld"})')

    held.stop()
    prometheus.wait_for('ALERTS{alertname="DoorstepDown"}')


def test_the_alerts_for_a_folder_name_the_connector_that_is_overdue_and_the_one_that_is_down(
    adopt, tmp_path, inbox, door
):
    fleet = adopt(Fleet(tmp_path, ["--listen", f"{HOST}:0"]))
    expected = {"name": "invoices", "every": "1s"}
    config = {"source": inbox.source(after="delete"), "door": door.settings()}
    fleet.write("acme", **config, expect=[expected])
    fleet.write("broken", source={"type": "file"})
    target = fleet.start().wait_for("listening")["url"].removeprefix("http://")
    prometheus = adopt(Prometheus(tmp_path / "prometheus", target)).start()

    (alert,) = prometheus.wait_for('ALERTS{alertname="DoorstepOverdue", alertstate="firing"}')
    assert (alert["metric"]["connector"], alert["metric"]["expect"]) == ("acme", "invoices")
    (alert,) = prometheus.wait_for('ALERTS{alertname="DoorstepConnectorDown"}')
    assert alert["metric"]["connector"] == "broken"

    fleet.write("acme", **config, expect=[expected | {"every": "1d"}])
    assert doorstep("reload", fleet.configs / "acme.toml").returncode == 0
    prometheus.wait_for('doorstep_overdue == 0 unless on() ALERTS{alertname="DoorstepOverdue"}')


@pytest.mark.parametrize("held", [BUFFERED], indirect=True)
def test_the_alert_for_a_buffer_names_its_sink(prometheus):
    (alert,) = prometheus.wait_for('ALERTS{alertname="DoorstepBufferFilling", alertstate="firing"}')
    assert (alert["metric"]["connector"], alert["metric"]["sink"]) == ("orders", "door")


@pytest.mark.parametrize("held", [{}, BUFFERED], indirect=True)
def test_every_query_of_the_dashboard_and_every_series_of_the_rules_has_data(prometheus, held):
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    series = re.findall(r"doorstep_\w+(?:\{.*?\})?", RULES.read_text())
    if "buffer" not in held.config["door"]:
        series = [name for name in series if not name.startswith("doorstep_sink_")]
    series = [name for name in series if name not in OF_A_FOLDER]
    assert queries
    assert series
    for query in [*queries, *series]:
        prometheus.wait_for(query.replace("$connector", ".*").replace("$__rate_interval", "1m"))


def test_promtool_passes_the_rules_and_the_metrics(held):
    metrics = httpx.get(f"{held.wait_for('listening')['url']}/metrics", trust_env=False).content
    subprocess.run(["promtool", "check", "rules", RULES], check=True, timeout=60)
    subprocess.run(["promtool", "check", "metrics"], input=metrics, check=True, timeout=60)
