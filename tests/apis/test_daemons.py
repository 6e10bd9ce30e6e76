"""Real processes against the fakes."""

import json
import os
import random
import threading
from pathlib import Path

import pytest

from rig.apis import Response
from rig.commands import doorstep
from rig.waiting import wait_until
from tests.apis.sources import HOUR, on, quickly_on


def held_by(door):
    """What a flow that drops repeats would hold: each entity's body and comments."""
    firsts = {}
    for post in list(door.accepted):
        firsts.setdefault(post.identity, post)
    latest = {entity["id"]: entity for entity in (json.loads(post.body) for post in firsts.values())}
    return {
        id: (e["body"], [c["body"] for c in e["comments"]]) for id, e in latest.items() if not e["deleted"]
    }


@quickly_on("jira-dc", "confluence-cloud")
def test_it_delivers_into_the_local_door_and_exits_77_for_a_dead_token(site, local_door, make_reader):
    id = site.add("an order")
    daemon = make_reader(door=local_door, interval="100ms").start()
    [message] = local_door.wait_for_messages()
    entity = json.loads(doorstep("door", "messages", local_door.config_file, "--body", "1").stdout)
    site.revoke()

    assert (entity["source"], entity["id"], entity["body"]) == (site.source_type, id, "an order")
    assert message["identity"].startswith(f"{site.source_type}:{id}@")
    assert daemon.wait() == 77
    assert "source.token" in daemon.log
    assert site.token not in daemon.log


@pytest.mark.slow
@quickly_on("jira-cloud", "slack")
def test_what_reached_the_door_converges_through_edits_throttling_and_kills(site, door, make_reader):
    chance, moment_to_kill = random.Random(os.environ.get("SEED", "1")), threading.Event()
    site.add_together(["tied"] * 25)
    for number in range(25):
        site.add(f"order {number}")
    daemon = make_reader(interval="50ms", sweep_interval="1h", max_loss=1, delivery={"in_flight": 4})

    throttles = iter([True] * 7)  # Each halves the rate, whatever the rate was.

    def meddle(request):
        if chance.random() < 0.15:
            id, text = chance.choice(list(site.docs)), chance.choice("abc")
            chance.choice([site.edit, site.edit, site.comment, lambda *_: site.add(text)])(id, text)
        if chance.random() < 0.04:
            chance.choice([site.delete, site.delete_comments])(chance.choice(list(site.docs)))
        if chance.random() < 0.01:
            site.advance(2 * HOUR)
        return site.throttled(0.01) if chance.random() < 0.03 and next(throttles, False) else None

    site.faults.append(meddle)
    for _ in range(4):
        pages = iter(range(chance.randrange(2, 12)))
        moment_to_kill.clear()
        site.before_page = lambda pages=pages: next(pages, None) is None and moment_to_kill.set()
        daemon.start().process.wait_until(moment_to_kill.is_set, "a page to be asked for", 120)
        daemon.kill()
    site.faults.clear()
    site.before_page = None
    site.advance(2 * HOUR)

    assert daemon.once() == 0
    assert held_by(door) == {
        id: (doc.text, [note.text for note in doc.notes]) for id, doc in site.docs.items()
    }


@on("gitlab")
def test_a_replay_fetches_a_dead_letter_again(site, door, make_reader):
    id = site.add("order")
    site.comment(id, "remark")
    site.answer("/notes", Response({"message": "403 Forbidden"}, 403))
    daemon = make_reader()
    assert daemon.once() == 75
    assert "403 Forbidden" in daemon.command("parked replay", "--all").stderr
    site.faults.clear()
    site.edit(id, "mended")

    assert daemon.command("parked replay", "--all").returncode == 0
    assert held_by(door) == {id: ("mended", ["remark"])}
    assert (daemon.once(), len(door.posts)) == (0, 1)
    assert f"last sent as {door.posts[0].identity}" in daemon.command("trace", id).stdout


@on("jira-cloud")
def test_a_refused_entity_holds_no_other_and_gives_way_to_its_next_version(site, door, make_reader):
    door.answer(lambda post: 422 if b"poison" in post.body else 202)
    bad, good = site.add("poison"), site.add("good")
    daemon = make_reader(interval="1h").start()
    door.wait_for_accepted()
    status = json.loads(daemon.command("status", "--json").stdout)[0]
    site.edit(bad, "mended")
    daemon.command("retry")
    door.wait_for_accepted(2)
    daemon.command("resend", good)
    door.wait_for_accepted(3)

    assert (status["state"], status["held"]["identity"].partition("@")[0]) == ("held", f"jira:{bad}")
    assert held_by(door) == {bad: ("mended", []), good: ("good", [])}
    assert door.accepted[2].identity == door.accepted[0].identity


@on("jira-cloud")
def test_a_source_that_is_down_shows_in_the_status_and_is_waited_for(site, door, make_reader):
    site.add("order")
    site.stop()
    daemon = make_reader(cron="0 0 1 1 *").start()
    daemon.wait_for("source_unavailable")
    assert "cannot reach" in daemon.command("status").stdout
    assert daemon.command("check").returncode == 75
    site.start()
    door.wait_for_accepted()
    wait_until(lambda: daemon.command("status").returncode == 0, "a healthy status")


@on("jira-cloud")
def test_catalog_and_preview_send_and_remember_nothing(site, door, make_reader):
    site.containers = {1: "ENG", 2: "OPS\x1b[2J"}
    for number in range(5):
        site.add(f"order {number}")
    daemon = make_reader(scope={"allow": "ENG"})

    catalog, preview = daemon.command("catalog").stdout, daemon.command("preview", "--count", "2").stdout

    assert [line.split()[-1] for line in catalog.splitlines()] == ["READ", "yes", "source.scope.allow"]
    assert "\x1b" not in catalog
    assert [entity["body"] for entity in json.loads(preview)] == ["order 0", "order 1"]
    assert (door.requests, daemon.state_dir.exists()) == ([], False)
    site.revoke()
    assert daemon.command("catalog").returncode == 77


@pytest.mark.slow
@on("github")
def test_installing_the_github_package_is_all_that_it_takes(site, door, with_github, tmp_path):
    site.add("an order")
    config = tmp_path / "issues.toml"
    values = [
        f"source.url={site.url}",
        f"source.limiter.dir={tmp_path}",
        f"door.endpoint={door.url}/in",
        "state_dir=state",
    ]
    flags = [part for value in values for part in ("--set", value)]

    assert "github" not in doorstep("types").stdout
    assert "GitHub" in doorstep("types", env=with_github).stdout
    written = doorstep(
        "init",
        "github",
        config,
        *flags,
        "--secret",
        "source.token",
        input=site.token,
        env=with_github,
        cwd=tmp_path,
    )
    assert written.returncode == 0, written.stderr
    assert doorstep("run", config, "--once", env=with_github).returncode == 0
    assert [body for body, _ in held_by(door).values()] == ["an order"]


@on("jira-cloud")
@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"token": None}, "source.token: is missing"),
        ({"token": "Bearer abc"}, 'with no "Bearer"'),
        ({"since": 2025}, "source.since: 2025 is not a date"),
        ({"cron": "every day"}, "source.cron: is no schedule"),
        ({"cron": "0 * * * *", "interval": 5}, "in place of interval"),
        ({"webhook": {"current_secret": "s"}}, "http.listen: is missing"),
        ({"webhook": {"current_secret": "s", "proof": "path"}}, "could be guessed"),
        ({"limiter": {"redis": "hush.example:6379"}}, "is not a Redis URL"),
    ],
)
def test_a_wrong_setting_is_named(make_reader, source, words):
    result = make_reader(**source).command("check", "--offline")
    assert (result.returncode, words in result.stderr, "hush" in result.stderr) == (78, True, False)


def test_the_published_schema_is_current():
    published = Path(__file__).parents[2] / "docs/reference/apis-and-tables/entity.schema.json"
    assert published.read_text() == doorstep("schema", "--entity").stdout
