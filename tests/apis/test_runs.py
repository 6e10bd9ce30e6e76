"""Scope, restricted content, failures and bad replies."""

import json

import pytest

from connectors.pull import _client
from rig.apis import Response
from tests.apis.sources import DAY, HOUR, PAST_A_SWEEP, bodies, on, remarks

WITH_RESTRICTIONS = ("jira-cloud", "jira-dc", "confluence-cloud", "confluence-dc", "gitlab")


@on("jira-cloud")
def test_scope_follows_the_live_catalog(site, trial):
    site.containers = {1: "ENG", 2: "ENGINE", 3: "OPS"}
    trial.settings["scope"] = {"allow": ["eng*", "GONE"], "deny": "2"}
    for container in site.containers:
        site.add(f"in {container}", container=container)
    trial.run()
    assert bodies(trial) == ["in 1"]
    assert (list(trial.status.passed_over), list(trial.status.ignored)) == (["GONE"], ["ENGINE", "OPS"])

    site.containers = {4: "ENG2"}
    site.add("in 4", container=4, at=site.now - 100 * DAY)
    site.advance(PAST_A_SWEEP)
    trial.run()
    assert bodies(trial) == ["in 4"]


@on("jira-cloud")
def test_an_issue_keeps_its_id_when_it_moves_and_is_deleted_when_it_moves_out_of_scope(site, trial):
    site.containers = {1: "ENG", 2: "OPS", 3: "HR"}
    trial.settings["scope"] = {"deny": "HR"}
    id = site.add("order")
    trial.run()
    site.edit(id, container=2)
    site.advance(PAST_A_SWEEP)
    assert (len(trial.run()), trial.entities[id]["fields"]["key"]) == (1, f"OPS-{id}")
    site.edit(id, container=3)
    site.advance(PAST_A_SWEEP)
    trial.run()
    assert trial.entities == {}


def test_since_bounds_the_first_run_and_an_earlier_one_reaches_further(site, trial):
    site.add("old", at=1_500_000_000)
    site.add("new")
    trial.settings["since"] = "2020-01-01"
    trial.run()
    site.advance(PAST_A_SWEEP)
    trial.run()
    assert bodies(trial) == ["new"]
    trial.settings["since"] = "2015-01-01"
    assert (len(trial.run()), bodies(trial)) == (1, ["new", "old"])


def test_collect_and_authority_apply_to_what_was_sent_before(site, trial):
    id = site.add("order", attachment="order.csv", is_other_kind=site.source_type != "slack")
    site.comment(id, "remark")
    site.advance(HOUR)
    trial.run()
    entity = trial.entities[id]
    names = [] if site.source_type == "github" else ["order.csv"]
    assert ([file["name"] for file in entity["attachments"]], remarks(trial, id)) == (names, ["remark"])
    assert entity["authority"] == {"confluence": "high", "slack": "low"}.get(site.source_type, "normal")

    trial.settings |= {"collect": {"comments": False, "attachments": False}, "authority": "high"}
    trial.run()
    assert [trial.entities[id][key] for key in ("attachments", "comments", "authority")] == [[], [], "high"]


@on(*WITH_RESTRICTIONS)
def test_restricted_items_are_left_out_or_marked(site, trial):
    secret, public = site.add("secret", restricted=True), site.add("public")
    assert b"secret" not in b"".join(message.body for message in trial.run())
    trial.settings["include_restricted"] = True
    trial.run()
    assert [trial.entities[id]["access"]["restricted"] for id in (secret, public)] == [True, False]

    trial.settings["include_restricted"] = False
    site.edit(public, restricted=True)
    trial.run()
    assert trial.entities == {}


@pytest.mark.parametrize(
    ("site", "is_service_desk"),
    [("gitlab", False), *((jira, desk) for jira in ("jira-cloud", "jira-dc") for desk in (False, True))],
    indirect=["site"],
)
def test_internal_comments_are_left_out_or_marked(site, trial, is_service_desk):
    site.is_service_desk = is_service_desk
    id = site.add("order")
    site.comment(id, "internal", restricted=True)
    site.comment(id, "open")
    trial.run()
    assert remarks(trial, id) == ["open"]
    trial.settings["include_restricted"] = True
    trial.run()
    assert [comment["access"]["restricted"] for comment in trial.entities[id]["comments"]] == [True, False]


@on("confluence-cloud", "confluence-dc")
def test_a_page_inherits_a_restriction_that_only_a_sweep_can_see(site, trial):
    top = site.add("top")
    middle = site.add("middle", parent=site.docs[top].id)
    leaf = site.add("leaf", parent=site.docs[middle].id)
    site.add("beside")
    site.advance(HOUR)
    trial.run()
    site.docs[top].restricted = True
    site.advance(PAST_A_SWEEP)
    trial.run()
    assert bodies(trial) == ["beside"]
    trial.settings["include_restricted"] = True
    trial.run()
    assert trial.entities[leaf]["access"]["audience"] == ["group:finance"]


@on("slack")
def test_private_and_unjoined_channels(site, trial):
    site.containers, site.private, site.not_joined = {1: "open", 2: "private", 3: "far"}, {2}, {3}
    ids = [site.add(name, container=number) for number, name in site.containers.items()]
    trial.run()
    assert (bodies(trial), "invite" in trial.status.ignored["far"]) == (["open"], True)
    trial.settings["include_restricted"] = True
    trial.run()
    assert trial.entities[ids[1]]["access"] == {"visibility": "private", "restricted": True, "audience": []}


@on("gitlab")
def test_a_bad_container_ends_no_run_and_loses_nothing(site, trial):
    site.containers = {1: "a", 2: "b"}
    site.add("in a")
    site.add("in b", container=2)
    site.advance(HOUR)
    site.answer("/projects/1/", Response(b"<html>Bad Gateway</html>", 502))
    trial.run()
    assert (bodies(trial), "502" in trial.status.passed_over["acme/a"]) == (["in b"], True)
    site.faults.clear()
    trial.run()
    assert bodies(trial) == ["in a", "in b"]


@on("gitlab")
def test_an_item_whose_comments_fail_waits_alone_and_holds_the_cursor(site, trial):
    bad = site.add("bad", at=site.now - 3 * DAY)
    site.docs[bad].updated = site.now  # so that the note does not touch it
    site.comment(bad, "remark")
    site.docs[bad].updated = site.docs[bad].created
    site.add("good")
    site.advance(HOUR)
    site.answer("/notes", Response({}, 500))
    with pytest.raises(TimeoutError, match="500"):
        trial.run(patience=1)
    assert bodies(trial) == ["good"]
    site.faults.clear()
    site.requests.clear()

    trial.run()
    assert remarks(trial, bad) == ["remark"]
    assert not any("updated_after" in request.query for request in site.requests)


@on("gitlab")
def test_a_malformed_item_is_parked_once(site, trial):
    bad = site.add("bad")
    site.add("good")
    row = site._row
    site._row = lambda doc: row(doc) | ({"created_at": "yesterday"} if doc.text == "bad" else {})
    trial.run()
    trial.run()
    assert (bodies(trial), trial.parked()) == (["good"], [f"gitlab:{bad}@unread"])


@on("jira-cloud")
def test_an_unsettled_version_is_undone_even_by_a_change_back(site, trial):
    id = site.add("first")
    trial.run()
    before = dict(vars(site.docs[id]))
    for _ in range(2):
        vars(site.docs[id])["text"] = "second"
        trial.run(stop_after=0)
        assert bodies(trial) == ["second"]
        vars(site.docs[id]).update(before)
        trial.run(stop_after=0)
        assert bodies(trial) == ["first"]


@on("github", "gitlab")
@pytest.mark.parametrize("header", ["Link", "Location"])
def test_another_host_never_gets_the_credential(site, trial, door, header):
    elsewhere = {"Link": f'<{door.url}/next>; rel="next"', "Location": f"{door.url}/moved"}
    site.answer("/issues", Response([], 200 if header == "Link" else 302, {header: elsewhere[header]}))
    trial.run()
    assert door.requests == []
    assert "gets no credential" in "".join(trial.status.passed_over.values())


@on("gitlab")
@pytest.mark.parametrize(
    ("body", "words"),
    [(b"<html>Sign in</html>", "did not answer in JSON"), (b"[" + b" " * 9000, "over 8000 bytes")],
)
def test_a_reply_that_is_not_the_apis_is_named(site, trial, monkeypatch, body, words):
    monkeypatch.setattr(_client, "REPLY_LIMIT", 8000)
    site.answer("/issues", Response(body))
    trial.run()
    assert words in trial.status.passed_over["acme/ENG"]


@on("gitlab")
def test_any_text_arrives_as_valid_json(site, trial):
    site.add("nul \0, half a pair \ud83d, </script>")
    [message] = trial.run()
    assert json.loads(message.body.decode())["body"] == "nul \0, half a pair ?, </script>"
