"""Webhooks, through a real daemon's listener."""

import json
import time
from base64 import b64encode

import httpx
import pytest

from rig.apis import Response
from rig.waiting import wait_until
from tests.apis.sources import DAY, HOUR, on, quickly_on

SECRET = "hush-of-the-webhook-0123456789"
SIGNING = "whsec_" + b64encode(b"k" * 32).decode()


@pytest.fixture
def start(make_reader):
    def start(**webhook):
        webhook = {"current_secret": SECRET, **webhook}
        daemon = make_reader(interval="1h", webhook=webhook, http={"listen": "127.0.0.1:0"}).start()
        daemon.url = daemon.wait_for("listening")["url"]
        daemon.wait_for("run_ended")
        return daemon

    return start


def call(daemon, signed, path="/webhook"):
    headers, body = signed
    return httpx.post(daemon.url + path, headers=headers, content=body, timeout=30)


def counted(daemon):
    return {
        k: v for k, v in json.loads(daemon.command("status", "--json").stdout)[0]["webhooks"].items() if v
    }


def entities(door):
    return [json.loads(post.body) for post in door.accepted]


@quickly_on("jira-cloud", "slack", "gitlab")
def test_a_call_is_only_a_hint_to_fetch_again(site, door, start):
    id = site.add("first", at=site.now - 30 * DAY)
    site.comment(id, "regretted")
    daemon = start()
    site.delete_comments(id)
    signed = site.webhook(id, SECRET, time.time())
    assert [call(daemon, signed).status_code for _ in range(2)] == [200, 200]
    door.wait_for_accepted(2)
    site.delete(id)
    call(daemon, site.webhook(id, SECRET, time.time()))
    door.wait_for_accepted(3)

    assert [(len(e["comments"]), e["deleted"]) for e in entities(door)] == [(1, False), (0, False), (0, True)]
    assert counted(daemon) == {"accepted": 2, "duplicate": 1}


def test_forged_stale_and_oversized_calls_are_refused_and_counted(site, start):
    id = site.add("order")
    secret = SIGNING if site.source_type == "gitlab" else SECRET
    daemon = start(current_secret=secret, max_size="1KiB")
    site.requests.clear()
    headers, body = site.webhook(id, secret, time.time())
    calls = [
        site.webhook(id, "whsec_b3RoZXI=", time.time()),
        (headers, body.replace(b"1", b"2")),
        ({name: "é".encode("latin-1") for name in headers}, body),
        ({"X-Gitlab-Token": secret}, body),
        (headers, b" " * 2000 + body),
        (headers, iter([b" " * 2000])),
    ]
    stale = [site.webhook(id, secret, time.time() - 4 * HOUR)] * (site.source_type != "github")

    statuses = [call(daemon, signed).status_code for signed in calls + stale]

    assert statuses == [401] * 4 + [413] * 2 + [401] * len(stale)
    assert counted(daemon) == {"forged": 4, "oversized": 2, **({"stale": 1} if stale else {})}
    assert (
        'doorstep_webhooks_total{connector="orders",outcome="forged"} 4'
        in httpx.get(f"{daemon.url}/metrics").text
    )
    assert (site.requests, secret in daemon.log) == ([], False)


@on("jira-cloud")
def test_an_answered_call_survives_a_kill(site, door, start):
    id = site.add("order")
    daemon = start()
    door.wait_for_accepted()
    site.delete(id)
    site.answer("/issue/", site.throttled(2))
    assert call(daemon, site.webhook(id, SECRET, time.time() - HOUR)).status_code == 200  # a late retry
    daemon.kill()
    site.faults.clear()

    assert daemon.once() == 0
    assert entities(door)[-1]["deleted"]


@on("gitlab")
def test_both_secrets_hold_during_a_rotation_and_the_rate_is_limited(site, start):
    id = site.add("order")
    daemon = start(previous_secret="the-old-one", max_rate=0.001)
    statuses = [
        call(daemon, site.webhook(id, secret, time.time())).status_code
        for secret in ("third", "the-old-one", SECRET)
    ]
    assert statuses == [401, 200, 429]


@on("confluence-cloud")
def test_a_secret_path_takes_one_body_again_and_again(site, door, start):
    id = site.add("first")
    daemon = start(proof="path")
    unsigned = ({}, b'{"page": {"id": %d}}' % site.docs[id].id)
    assert [call(daemon, unsigned, path).status_code for path in ("/webhook", "/webhook/é")] == [401, 401]
    for count, text in enumerate(["second", "third"], 2):
        site.edit(id, text)
        call(daemon, unsigned, f"/webhook/{SECRET}")
        door.wait_for_accepted(count)
    hostile = [b'{"page": {"id": "../../admin"}}', b"[]", b"\xff"]
    assert [call(daemon, ({}, body), f"/webhook/{SECRET}").status_code for body in hostile] == [400] * 3
    assert SECRET not in daemon.log


@on("slack")
def test_slack_gets_its_challenge_and_many_events_leave_one_entity(site, door, start):
    id = site.add("order", at=site.now - 30 * DAY)
    daemon = start()
    challenge = site.signed({"type": "url_verification", "challenge": "3eZ"}, SECRET, time.time())
    assert call(daemon, challenge).text == "3eZ"
    site.comment(id, "late")
    for _ in range(11):
        headers, body = site.webhook(id, SECRET, time.time())
        assert call(daemon, (headers | {"X-Slack-Retry-Num": "1"}, body)).status_code == 200
    wait_until(lambda: json.loads(daemon.command("status", "--json").stdout)[0]["backlog"] == 0, "all hints")
    assert [len(entity["comments"]) for entity in entities(door)] == [0, 1]


@on("jira-cloud")
def test_a_lagging_search_does_not_bring_back_what_a_webhook_has_deleted(site, door, start):
    id = site.add("order")
    daemon = start()
    [old_page] = (request.response.body for request in site.requests if "/search/jql" in request.path)
    site.delete(id)
    call(daemon, site.webhook(id, SECRET, time.time()))
    door.wait_for_accepted(2)
    daemon.stop()
    site.answer("/search/jql", Response(old_page))

    assert daemon.once() == 0
    assert [entity["deleted"] for entity in entities(door)] == [False, True]
