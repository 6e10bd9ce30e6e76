"""What becomes of the entities of a container that is no longer read."""

import json

import pytest

from connectors.contract import CredentialError
from rig.apis import Response
from tests.apis.sources import HOUR, bodies, on


def two_containers(site, trial, *, staying=1, leaving=1):
    site.containers = {1: "ENG", 2: "OPS"}
    for container, count, text in ((1, staying, "stays"), (2, leaving, "leaves")):
        for _ in range(count):
            site.add(text, container=container)
    site.advance(HOUR)
    trial.run()


@pytest.mark.parametrize("way", ["the scope", "the catalog"])
def test_its_entities_are_deleted_once_and_return_with_it(site, trial, way):
    two_containers(site, trial)
    if way == "the scope":
        trial.settings["scope"] = {"deny": "*ops"}
    else:
        del site.containers[2]
    assert [json.loads(message.body)["deleted"] for message in trial.run()] == [True]
    assert (bodies(trial), trial.run()) == (["stays"], [])

    trial.settings["scope"], site.containers[2] = {}, "OPS"
    trial.run()
    assert bodies(trial) == ["leaves", "stays"]


@on("slack")
@pytest.mark.parametrize("change", ["private", "not_joined"])
def test_a_channel_that_turns_private_or_removes_the_app_is_deleted(site, trial, change):
    two_containers(site, trial)
    getattr(site, change).add(2)
    trial.run()
    assert bodies(trial) == ["stays"]


@on("gitlab")
@pytest.mark.parametrize(("staying", "is_deleted"), [(43, False), (44, True)])
def test_max_loss_is_a_share_of_all_the_entities(site, trial, staying, is_deleted):
    two_containers(site, trial, staying=staying, leaving=11)
    del site.containers[2]
    assert len(trial.run()) == 11 * is_deleted
    if not is_deleted:
        assert "11 of the 54" in trial.status.passed_over["acme/OPS"]
        trial.settings["max_loss"] = 1
        trial.run()
    assert (bodies(trial), trial.status.passed_over) == (["stays"] * staying, {})


@on("slack")
def test_a_channel_that_was_spared_is_read_in_full_on_its_return(site, trial):
    site.containers = {1: "ENG", 2: "OPS"}
    edited, gone, *_ = (site.add("old", container=2, at=site.now - 500 * HOUR + n) for n in range(12))
    trial.run()
    site.private.add(2)
    assert trial.run() == []
    site.edit(edited, "new")
    site.delete(gone)
    site.private.clear()
    trial.run()
    assert bodies(trial) == ["new", *["old"] * 10]


@on("jira-cloud")
def test_an_interrupted_deletion_is_finished(site, trial):
    two_containers(site, trial, leaving=5)
    del site.containers[2]
    trial.run(stop_after=1)
    trial.run()
    assert bodies(trial) == ["stays"]


@on("jira-cloud")
def test_an_issue_that_was_moved_out_first_stays(site, trial):
    two_containers(site, trial)
    site.edit(list(site.docs)[1], container=1)
    del site.containers[2]
    assert (len(trial.run()), bodies(trial)) == (1, ["leaves", "stays"])


@on("jira-cloud")
def test_one_short_catalog_deletes_nothing(site, trial):
    two_containers(site, trial)
    site.answer("/project/search", Response({"values": [], "isLast": True}), times=1)
    assert trial.run() == []


@on("confluence-dc")
def test_the_empty_catalog_of_a_dead_token_deletes_nothing(site, trial):
    two_containers(site, trial)
    site.faults.append(lambda request: site.revoke() if request.path.endswith("/space") else None)
    with pytest.raises(CredentialError):
        trial.run()
    assert len(trial.entities) == 2


@on("github")
def test_a_catalog_that_single_sign_on_has_cut_deletes_nothing(site, trial):
    two_containers(site, trial)
    partial = {"X-GitHub-SSO": "partial-results; organizations=21955855"}
    site.answer("/user/repos", Response([site._repository(1)], headers=partial))
    assert trial.run() == []
    assert "single sign-on" in trial.status.passed_over["acme/OPS"]
