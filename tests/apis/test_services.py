"""What is particular to one service, as its own documentation and others' emulators have it."""

import json

import httpx
import pytest

from connectors.contract import Verdict
from connectors.pull import Delivery, Reply
from rig.apis import Response
from tests.apis.sources import HOUR, PAST_A_SWEEP, bodies, connector_for, on, remarks


def checked(trial):
    return {stage.name: stage for stage in trial.ask(lambda connector: connector.check_connection())}


@on("confluence-cloud", "confluence-dc")
def test_a_page_comes_with_all_that_must_be_asked_for(site, trial):
    id = site.add("order")
    trial.run()
    assert (trial.parked(), bodies(trial), trial.entities[id]["fields"]["labels"]) == ([], ["order"], ["a"])


@on("confluence-cloud", "confluence-dc")
@pytest.mark.parametrize(
    "answer",
    [{}, {"read": {"operation": "read"}}, {"read": {"restrictions": {"user": {"results": []}}}}],
    ids=["no operation", "no lists", "one list"],
)
def test_a_page_whose_restrictions_are_not_told_counts_as_restricted(site, trial, answer):
    id = site.add("order")
    site.answer("/byOperation", Response(answer))
    assert (trial.run(), trial.parked()) == ([], [])
    assert checked(trial)["sample"].verdict is Verdict.WARNING
    trial.settings["include_restricted"] = True
    trial.run()
    assert trial.entities[id]["access"]["audience"] == ["unknown"]


def test_check_reads_an_entity_to_the_end_however_old_and_in_whichever_container(site, trial, monkeypatch):
    site.containers = {1: "EMPTY", 2: "ENG"}
    assert checked(trial)["sample"].verdict is Verdict.SKIPPED
    id = site.add("order", container=2, at=1_500_000_000)
    sample = checked(trial)["sample"]
    assert (sample.verdict, id in sample.detail) == (Verdict.PASSED, True)

    monkeypatch.setattr(trial.connector, "normalize", lambda self, found: found.data["absent"])
    sample = checked(trial)["sample"]
    assert (sample.verdict, "KeyError: 'absent'" in sample.detail) == (Verdict.FAILED, True)


@on("jira-cloud")
def test_comments_that_a_search_leaves_out_are_asked_for(site, trial):
    id = site.add("order")
    site.comment(id, "remark")
    issue = site._issue
    site._issue = lambda *args: (row := issue(*args)) | {"fields": row["fields"] | {"comment": None}}
    trial.run()
    assert remarks(trial, id) == ["remark"]


def mrkdwn(text):
    return {"type": "mrkdwn", "text": text}


def rich(kind, *elements, **more):
    return {"type": f"rich_text{kind}", "elements": list(elements), **more}


def run_of(text, **style):
    return {"type": "text", "text": text, "style": style}


BUTTON = {"type": "button", "text": {"type": "plain_text", "text": "Open"}, "url": "https://a/7"}
SLACK_MESSAGES = {
    "blocks beside a fallback": (
        {
            "text": "New alert",
            "blocks": [
                {"type": "header", "text": {"type": "plain_text", "text": "Disk full"}},
                {"type": "section", "text": mrkdwn("on *db1*"), "fields": [mrkdwn("Owner: <@U002>")]},
                {"type": "image", "image_url": "https://a/b.png", "alt_text": "the graph"},
                {"type": "context", "elements": [mrkdwn("since noon")]},
            ],
        },
        "Disk full\n\non **db1**\n\nOwner: @Writer\n\nthe graph\n\nsince noon",
    ),
    "blocks with no words": ({"text": "New alert", "blocks": [{"type": "divider"}]}, "New alert"),
    "only a button": (
        {"text": "Disk full", "blocks": [{"type": "actions", "elements": [BUTTON]}]},
        "Disk full\n\n[Open](https://a/7)",
    ),
    "a table and Markdown": (
        {
            "blocks": [
                {"type": "markdown", "text": "**due** <b>"},
                {
                    "type": "table",
                    "rows": [[{"type": "raw_text", "text": t} for t in row] for row in ("ab", "cd")],
                },
            ],
            "attachments": [{"fields": [{"title": "Left", "value": 0}]}],
        },
        "**due** \\<b>\n\na | b\nc | d\n\nLeft: 0",
    ),
    "rich text": (
        {
            "text": "see <#C1|eng>",
            "blocks": [
                rich(
                    "",
                    rich(
                        "_section",
                        run_of("a <b> "),
                        run_of("bold ", bold=True),
                        {"type": "user", "user_id": "U002"},
                        run_of(" "),
                        {"type": "channel", "channel_id": "C1"},
                        run_of(" "),
                        {"type": "link", "url": "https://a/?b&c", "text": "here"},
                        {"type": "emoji", "name": "tada"},
                    ),
                    rich("_list", *(rich("_section", run_of(t)) for t in "xy"), style="ordered"),
                    rich("_quote", run_of("said\nso")),
                    rich("_preformatted", run_of("a < *b*")),
                )
            ],
        },
        "a \\<b> **bold** @Writer #eng [here](https://a/?b&c):tada:"
        "\n1. x\n2. y\n> said\n> so\n\n```\na < *b*\n```",
    ),
    "an attachment's fields": (
        {
            "text": "",
            "blocks": [],
            "attachments": [
                {
                    "fallback": "Order",
                    "title": "Order 7",
                    "title_link": "https://a/7",
                    "fields": [{"title": "Total", "value": "9.90"}, {"value": "paid"}],
                    "footer": "the shop",
                }
            ],
        },
        "[Order 7](https://a/7)\n\nTotal: 9.90\n\npaid\n\nthe shop",
    ),
    "a forwarded message": (
        {
            "text": "",
            "blocks": [],
            "attachments": [
                {"is_share": True, "from_url": "https://a/p1", "author_name": "Sales", "text": "ship it"},
                {"from_url": "https://b", "text": "a link's preview"},
            ],
        },
        "> Sales\n> \n> ship it",
    ),
    "a forwarded message with blocks": (
        {
            "text": "look",
            "blocks": [],
            "attachments": [
                {
                    "is_share": True,
                    "from_url": "https://a/p1",
                    "text": "New alert",
                    "message_blocks": [
                        {"message": {"blocks": [{"type": "section", "text": mrkdwn("full")}]}}
                    ],
                }
            ],
        },
        "look\n\n> full",
    ),
}


@on("slack")
@pytest.mark.parametrize("name", SLACK_MESSAGES)
def test_a_slack_message_keeps_what_a_reader_sees(site, trial, name):
    fields, body = SLACK_MESSAGES[name]
    site.add("", more=fields)
    trial.run()
    assert bodies(trial) == [body]


@on("slack")
def test_a_forwarded_messages_files_are_listed(site, trial):
    id = site.add("look", more={"attachments": [{"is_share": True, "files": [{"name": "order.csv"}]}]})
    trial.run()
    assert [file["name"] for file in trial.entities[id]["attachments"]] == ["order.csv"]


@on("slack")
def test_authors_out_of_sight_hold_back_no_thread(site, trial):
    site.hidden_users = {"U001"}
    ids = site.add_together(["order"] * 70)
    assert len(trial.run(patience=5)) == 70
    assert trial.entities[ids[0]]["author"] == {"id": "U001", "name": None, "email": None}


@on("slack")
@pytest.mark.parametrize(("error", "parked"), [("ekm_access_denied", 1), ("internal_error", 0)])
def test_only_slacks_passing_errors_are_retried(site, trial, error, parked):
    site.comment(site.add("order"), "reply")
    site.answer("/conversations.replies", Response({"ok": False, "error": error}), times=3)
    trial.run()
    assert (len(trial.parked()), len(trial.entities)) == (parked, 1 - parked)


@on("gitlab")
@pytest.mark.parametrize(
    ("feature", "visibilities"),
    [
        ("issues", ["private", "public"]),
        ("merge_requests", ["public", "private"]),
        ("repository", ["public", "private"]),
    ],
)
def test_what_a_public_project_keeps_for_members_is_private(site, trial, feature, visibilities):
    site.project_fields = {"visibility": "public"}
    ids = [site.add("order"), site.add("change", is_other_kind=True)]
    site.advance(HOUR)
    trial.run()
    site.project_fields[f"{feature}_access_level"] = "private"
    assert len(trial.run()) == 1
    assert [trial.entities[id]["access"]["visibility"] for id in ids] == visibilities


@on("gitlab")
def test_a_guest_gets_the_issues_and_loses_the_merge_requests(site, trial):
    site.add("order")
    site.add("change", is_other_kind=True)
    site.forbidden = {"merge_requests"}
    site.advance(HOUR)
    trial.run()
    assert (bodies(trial), trial.status.passed_over) == (["order"], {})
    assert "merge requests" in next(entry for entry in trial.log if entry["event"] == "partly_read")["detail"]

    for forbidden, readable in ((set(), ["change", "order"]), ({"merge_requests"}, ["order"])):
        site.forbidden = forbidden
        site.advance(PAST_A_SWEEP)
        trial.run()
        assert (bodies(trial), trial.parked()) == (readable, [])

    site.forbidden = {"issues", "merge_requests"}
    site.advance(PAST_A_SWEEP)
    trial.run()
    assert (bodies(trial), "403" in trial.status.passed_over["acme/ENG"]) == (["order"], True)


@on("gitlab")
def test_a_promoted_guest_gets_the_older_merge_requests_with_the_next_run(site, trial):
    site.add("change", is_other_kind=True)
    site.advance(HOUR)
    for level, forbidden in ((10, {"merge_requests"}), (20, set())):
        site.forbidden = forbidden
        site.project_fields["permissions"] = {"project_access": {"access_level": level}, "group_access": None}
        trial.run()
    assert bodies(trial) == ["change"]


EPIC = {"iid": 3, "project_id": None, "type": "Epic"}


@pytest.mark.parametrize(
    "payload",
    [
        {"object_kind": "work_item", "object_attributes": EPIC},
        {"object_kind": "issue", "object_attributes": {"iid": 3, "type": "Epic"}},
        {"object_kind": "note", "object_attributes": {"id": 9}, "issue": EPIC},
        {"event_name": "user_add_to_group", "group_id": 100, "user_id": 64},
        {"event_name": "subgroup_create", "group_id": 10},
        {"event_name": "project_destroy", "project_id": 28},
    ],
)
def test_gitlabs_group_events_name_nothing_to_fetch(payload):
    webhook = connector_for("gitlab").manifest.webhook
    assert webhook.hints(Delivery({}, json.dumps(payload).encode())) == []


@pytest.mark.parametrize(
    ("site", "path", "body", "cost"),
    [
        ("jira-cloud", "/rest/api/3/search/jql", {"issues": [{}] * 50}, 51),
        ("jira-cloud", "/rest/api/3/project/search", {"values": []}, 1),
        ("jira-cloud", "/rest/api/3/issue/7", {"id": "7"}, 2),
        ("jira-cloud", "/rest/api/3/myself", {"accountId": "a"}, 3),
        ("confluence-cloud", "/wiki/api/v2/pages", {"results": [{}] * 25}, 26),
        ("confluence-cloud", "/wiki/rest/api/user/bulk", {"results": [{}] * 8}, 17),
        ("jira-dc", "/rest/api/2/search", {"issues": [{}] * 50}, 1),
        ("confluence-dc", "/wiki/rest/api/space", {"results": [{}] * 25}, 1),
    ],
    indirect=["site"],
)
def test_atlassian_cloud_is_counted_in_points(trial, path, body, cost):
    reply = Reply(httpx.URL(f"https://a.test{path}"), 200, httpx.Headers(), json.dumps(body).encode())

    async def cost_of(connector):
        return connector.cost_of(reply)

    assert trial.ask(cost_of) == cost
