"""What has gone wrong for people who ran such connectors. Edits between pages, a token that expires in a
sweep and a deleted comment are in the conformance suite."""

from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import doorstep_github
import httpx
import pytest

from connectors.contract import CredentialError
from rig.apis import Response
from tests.apis.sources import DAY, HOUR, PAST_A_SWEEP, bodies, on, remarks

ATLASSIAN = ("jira-cloud", "jira-dc", "confluence-cloud", "confluence-dc")


def trouble(trial):
    return " ".join(trial.status.passed_over.values())


@on("jira-cloud", "jira-dc")
def test_each_jira_is_searched_where_it_can_be_and_a_410_deletes_nothing(site, trial):
    site.add("order")
    other = "/rest/api/2/search" if site.is_cloud else "/rest/api/2/search/jql"
    assert httpx.get(site.url + other, headers={"Authorization": site._authorization()}).is_client_error
    trial.run()
    site.answer("/search/jql" if site.is_cloud else "/search", Response({}, 410))
    site.advance(PAST_A_SWEEP)

    assert (trial.run(), bodies(trial)) == ([], ["order"])
    assert "410" in trouble(trial)


@on(*ATLASSIAN)
@pytest.mark.parametrize("hours", [-12, 0, 5.75, 14, "clock change"])
def test_the_accounts_time_zone_swallows_no_update(site, trial, hours):
    if hours == "clock change":
        site.zone = ZoneInfo("America/New_York")
        site.advance(datetime(2030, 11, 3, 4, 30, tzinfo=UTC).timestamp() - site.now)
    else:
        site.zone = timezone(timedelta(hours=hours))
    id = site.add("first")
    trial.run()
    for number in range(4):
        site.advance(HOUR / 2)
        site.edit(id, f"edit {number}")
        site.comment(id, f"remark {number}")
        trial.run()
        assert (bodies(trial), remarks(trial, id)[-1]) == ([f"edit {number}"], f"remark {number}")


def test_an_edit_that_the_index_shows_late_arrives_once(site, trial):
    early, late = site.add("early"), site.add("late")
    site.advance(HOUR)
    trial.run()
    site.edit(early, "early edit", indexed_at=site.now + 300)
    site.advance(120)
    site.edit(late, "late edit")
    assert (len(trial.run()), bodies(trial)) == (1, ["early", "late edit"])
    site.advance(300)

    assert (len(trial.run()), bodies(trial), trial.run()) == (1, ["early edit", "late edit"], [])


@on(*ATLASSIAN)
def test_a_token_that_expires_in_a_run_moves_no_cursor(site, trial):
    id = site.add("first")
    trial.run()
    site.edit(id, "second")
    site.advance(HOUR)
    site.before_page = site.revoke
    with pytest.raises(CredentialError):
        trial.run()
    site.before_page, site._revoked = None, False
    trial.run()
    assert bodies(trial) == ["second"]


@on("jira-cloud")
@pytest.mark.parametrize("ending", [{}, {"nextPageToken": None}, {"isLast": False}])
def test_a_listing_ends_where_the_token_does(site, trial, ending):
    site.last_page = ending
    site.add_together(["order"] * 25)
    assert (len(trial.run()), trouble(trial)) == (25, "")


@on("jira-cloud")
def test_an_empty_page_is_followed_and_a_repeated_token_is_an_error(site, trial):
    site.add("order")
    site.answer("/search/jql", Response({"issues": [], "nextPageToken": "at0"}), times=1)
    assert len(trial.run()) == 1
    site.requests.clear()
    site.answer("/search/jql", Response({"issues": [], "nextPageToken": "at0"}))
    trial.run()
    assert "goes round in circles" in trouble(trial)
    assert sum("/search/jql" in request.path for request in site.requests) == 2


@on("confluence-dc")
def test_a_capped_page_with_a_wrong_next_link_loses_no_row(site, trial):
    site.page_size = 25
    site.containers = {number: f"S{number}" for number in range(1, 61)}
    names = [entry.name for entry in trial.ask(lambda connector: connector.list_catalog())]
    assert names == list(site.containers.values())


@on("confluence-cloud")
def test_an_attachments_address_is_the_one_that_cloud_serves(site, trial, door):
    site.media_url = f"{door.url}/signed"
    id = site.add("order", attachment="order.csv")
    trial.run()
    [attachment] = trial.entities[id]["attachments"]

    with httpx.Client(headers={"Authorization": site._authorization()}, follow_redirects=True) as client:
        assert client.get(f"{site.url}/wiki/download/attachments/order.csv").status_code == 401
        assert client.get(attachment["url"]).is_success
    assert [request.headers.get("authorization") for request in door.requests] == [None]


@on("confluence-cloud", "confluence-dc")
def test_a_page_keeps_its_code_panels_and_links(site, trial):
    site.add(
        '<p>a&nbsp;b</p><ac:structured-macro ac:name="code">'
        '<ac:parameter ac:name="language">py</ac:parameter>'
        "<ac:plain-text-body><![CDATA[if a < b > c:\n    <b>&amp;]]></ac:plain-text-body>"
        "</ac:structured-macro>"
        '<ac:structured-macro ac:name="info"><ac:parameter ac:name="icon">false</ac:parameter>'
        "<ac:rich-text-body><p>Mind this</p></ac:rich-text-body></ac:structured-macro>"
        '<p><ac:link><ri:page ri:content-title="Other"/><ac:plain-text-link-body><![CDATA[see > here]]>'
        '</ac:plain-text-link-body></ac:link>, <ac:link><ri:page ri:content-title="Third"/></ac:link></p>'
    )
    trial.run()
    assert bodies(trial) == [
        "a b\n\n```py\nif a < b > c:\n    <b>&amp;\n```\n\n> Mind this\n\nsee > here, Third"
    ]


@on("gitlab")
def test_gitlab_is_read_without_totals_or_keyset_paging(site, trial):
    site.has_keyset = False
    site.containers = {number: f"p{number}" for number in range(1, 16)}
    for number in range(35):
        site.add("order", container=15, is_other_kind=number % 2 == 0)
    assert len(trial.run()) == 35


@on("gitlab")
def test_a_405_at_the_offset_cap_is_not_the_end(site, trial):
    site.offset_cap = 20
    site.add_together(["order"] * 30)
    site.advance(HOUR)
    assert (len(trial.run()), "405" in trouble(trial)) == (20, True)
    site.offset_cap = 100
    assert len(trial.run()) == 10


@on("gitlab")
def test_a_note_that_did_not_touch_its_issue_arrives(site, trial):
    id = site.add("order")
    trial.run()
    site.comment(id, "within the minute")
    site.advance(300)
    trial.run()
    assert remarks(trial, id) == ["within the minute"]


@on("slack")
@pytest.mark.parametrize("age", [3 * DAY, 20 * DAY], ids=["inside the look-back", "outside it"])
def test_late_replies_and_edits_are_found_by_a_run_or_else_by_a_sweep(site, trial, age):
    thread, lone, edited = (site.add(text, at=site.now - age - n) for n, text in enumerate("abc"))
    site.comment(thread, "first")
    trial.run()
    site.comment(thread, "late")
    site.comment(lone, "only")
    site.edit(edited, "changed")
    site.advance(HOUR)
    if age > 7 * DAY:
        assert trial.run() == []
        site.advance(7 * DAY)

    assert len(trial.run()) == 3
    assert (remarks(trial, thread), remarks(trial, lone)) == (["first", "late"], ["only"])
    assert trial.entities[edited]["body"] == "changed"


@on("slack")
def test_quiet_threads_in_the_look_back_cost_no_request(site, trial):
    site.comment(site.add("order"), "reply")
    site.advance(HOUR)
    trial.run()
    site.requests.clear()
    trial.run()
    assert "/conversations.replies" not in [request.path for request in site.requests]


@on("slack")
@pytest.mark.parametrize("since", ["2020-01-01", "2020-01-01T00:00:00.5", "2020-01-01T00:00:00.000010"])
def test_a_timestamp_always_has_six_decimals(site, trial, since):
    ids = site.add_together(["order"] * 25)
    trial.settings["since"] = since
    trial.run()
    assert list(trial.entities) == ids


@on("slack")
def test_messages_that_the_free_plan_hides_are_not_deleted(site, trial):
    site.add("old")
    trial.run()
    site.advance(PAST_A_SWEEP)
    site.hidden_before = site.now - DAY
    assert trial.run() == []


@on("github")
def test_deep_pages_are_reached_by_the_servers_own_links(site, trial):
    site.add_together(["order"] * 55)
    assert len(trial.run()) == 55
    assert any(request.path == "/repositories/1/issues" for request in site.requests)


def test_an_interrupted_first_run_resumes(site, trial):
    ids = [site.add("order", at=site.now - (100 - number) * 10 * DAY) for number in range(60)]
    trial.run(stop_after=50)
    site.requests.clear()

    assert len(trial.run()) == 10
    assert list(trial.entities) == ids
    first = ids[0].rpartition("/")[2]
    assert not any(first in repr(request.response.body) for request in site.requests)


@on("github")
@pytest.mark.parametrize("kind", ["retry-after", "spent", "message"])
def test_a_throttling_403_is_waited_out(site, trial, kind, monkeypatch):
    monkeypatch.setattr(doorstep_github, "SECONDARY_LIMIT_WAIT", 1)
    site.add("order")
    headers = {
        "retry-after": {"Retry-After": "1"},
        "spent": {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(site.now) + 2)},
    }.get(kind, {})
    site.answer(
        "/issues", Response({"message": "API rate limit" if kind == "message" else "no"}, 403, headers), 1
    )

    assert len(trial.run()) == 1
    throttled = next(n for n, request in enumerate(site.requests) if request.response.status == 403)
    assert site.requests[throttled + 1].time - site.requests[throttled].time >= 1


@on("github")
def test_a_plain_403_is_not_retried(site, trial):
    site.answer(
        "/issues", Response({"message": "Resource not accessible"}, 403, {"X-RateLimit-Remaining": "9"})
    )
    trial.run()
    assert "Resource not accessible" in trouble(trial)
    assert sum(request.response.status == 403 for request in site.requests) == 1


@on("github", "confluence-cloud", "confluence-dc")
def test_an_edited_comment_arrives_although_its_item_is_untouched(site, trial):
    id = site.add("order")
    site.comment(id, "frist")
    site.advance(HOUR)
    trial.run()
    site.edit_comment(id, "first")
    trial.run()
    assert remarks(trial, id) == ["first"]


@on("github")
@pytest.mark.parametrize(("repository", "is_kept"), [(1, True), (2, False)], ids=["renamed", "transferred"])
def test_a_redirect_is_a_deletion_only_if_it_leaves_the_repository(site, trial, repository, is_kept):
    id = site.add("order")
    moved = f"/repositories/{repository}/issues/5"
    site.answer(moved, Response(site._issue(site.docs[id])))
    site.answer("/repos/acme/ENG/issues/1", Response({}, 301, {"Location": site.url + moved}))

    async def fetch(connector):
        await connector.refresh_scope()
        return await connector.fetch_one(id)

    assert bool(trial.ask(fetch)) is is_kept
