"""An API source with a manifest and the four methods, and nothing else."""

from dataclasses import replace

import httpx
import pytest

from connectors.contract import CatalogEntry, Entity, SettingError, Stage, Verdict, _registry
from connectors.pull import ApiConnector, ApiManifest, ApiSettings, Found, all_rows, by_link
from connectors.testing import Trial
from tests.apis.sources import PAST_A_SWEEP, bodies, on

pytestmark = on("gitlab")


class Tracker(ApiConnector):
    manifest = ApiManifest(type="tracker", title="Tracker", config=ApiSettings, request_cost=1)

    async def list_catalog(self):
        return [CatalogEntry("project", "all")]

    async def fetch(self, since, container):
        for row in await all_rows(by_link(self.client, "/api/v4/projects/1/issues")):
            yield Found(str(row["iid"]), container, row)

    def normalize(self, raw):
        return Entity(id=raw.id, kind="ticket", body=raw.data["description"])

    async def check_connection(self):
        return [Stage("reachable", Verdict.PASSED)]


@pytest.fixture
def trial(site, tmp_path):
    return Trial(Tracker, site.settings(type="tracker"), tmp_path / "trial")


def test_it_sends_changes_and_deletions_and_resumes(site, trial):
    first, second, _ = (site.add(text) for text in "abc")
    trial.run(stop_after=1)
    trial.run()
    assert (bodies(trial), trial.run()) == (["a", "b", "c"], [])
    site.edit(first, "changed")
    site.delete(second)
    site.advance(PAST_A_SWEEP)
    trial.run()
    assert bodies(trial) == ["c", "changed"]
    assert [entity.body for entity in trial.ask(lambda connector: connector.preview(1))] == ["c"]


def test_many_entities_are_looked_up_with_one_listing(site, trial):
    site.add_together(["order"] * 30)
    trial.run()
    site.advance(PAST_A_SWEEP)
    site.requests.clear()
    assert trial.run() == []
    assert len(site.requests) == 3 * 3  # the pages of the run, of the sweep, and of what the sweep doubts


@pytest.mark.parametrize("cost", [2, lambda reply: 2], ids=["a number", "a function"])
def test_the_limiter_counts_its_cost(site, trial, monkeypatch, cost):
    monkeypatch.setattr(Tracker, "manifest", replace(Tracker.manifest, request_cost=cost))
    site.add("order")
    site.throttle(1)

    async def spend(connector):
        await connector.client.get("/api/v4/user")
        limiter = connector.client.limiter
        return await limiter._change(limiter.key_for(httpx.URL(site.url)), lambda budget, now: budget.counted)

    assert trial.ask(spend) == 2


def test_a_class_that_lacks_a_method_is_refused_by_name(site, monkeypatch):
    class Unfinished(ApiConnector):
        manifest = Tracker.manifest
        fetch = Tracker.fetch

    monkeypatch.setitem(_registry._registered, "tracker", Unfinished)
    with pytest.raises(SettingError, match="lacks list_catalog, normalize"):
        _registry.connector_class("tracker")
