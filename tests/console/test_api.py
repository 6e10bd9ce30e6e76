"""The JSON API, with each answer held against the API's own description."""

import jsonschema
import pytest

from connectors.contract import installed_types
from rig.waiting import wait_until
from tests.console.browsing import login_for


@pytest.fixture
def start_api(start_console, cleanup):
    def start_api():
        client = cleanup.enter_context(start_console().api())
        description = client.get("/openapi.json").json()

        def ask(path, status=200, settings=None, **names):
            method, body = ("post", {"settings": settings}) if settings is not None else ("get", None)
            answer = client.request(method, path.format(**names), json=body)
            assert answer.status_code == status, answer.text
            responses = description["paths"][f"/api{path}"][method]["responses"]
            schema = responses["200" if status == 200 else "default"]["content"]["application/json"]["schema"]
            jsonschema.validate(answer.json(), {**schema, "components": description["components"]})
            return answer.json()

        return ask

    return start_api


@pytest.mark.slow
def test_types_are_described_and_tried_without_anything_being_written(start_api, start_site, tmp_path):
    site, ask = start_site("jira-cloud"), start_api()
    settings = login_for(site)

    assert [each["type"] for each in ask("/types")] == list(installed_types())
    jira = ask("/types/{type}", type="jira")
    assert "token" in str(jira["manifest"])
    assert "/api/types" in ask("/types/{type}", 404, type="jura")["error"]

    assert ask("/types/{type}/check", type="jira", settings=settings)["passed"]
    refused = ask("/types/{type}/check", type="jira", settings=settings | {"source.token": "a-wrong-token"})
    assert not refused["passed"]
    assert "source.token" in str(refused["parts"]["source"])
    assert "a-wrong-token" not in str(refused)
    assert [each["name"] for each in ask("/types/{type}/catalog", type="jira", settings=settings)] == ["ENG"]

    for wrong, words in [({"source.ulr": "x"}, "source.url"), ({"source.token_file": "x"}, "cannot be set")]:
        assert words in ask("/types/{type}/check", 422, type="jira", settings=settings | wrong)["error"]
    assert not [*tmp_path.glob("*.toml"), *tmp_path.glob("secrets")]


def test_a_sql_source_is_tried_with_its_tables(start_api, tmp_path):
    (tmp_path / "orders.csv").write_text("id\n1\n")
    ask, settings = start_api(), {"source.tables": {"orders": "FROM 'orders.csv'"}}
    assert ask("/types/{type}/check", type="sql", settings=settings)["passed"]
    [file] = ask("/types/{type}/catalog", type="sql", settings=settings)
    assert (file["name"], file["left_out"]) == ("orders.csv", None)


@pytest.mark.slow
def test_status_puts_trouble_first_and_a_broken_config_hides_no_other(held, start_api, door, tmp_path):
    (tmp_path / "broken.toml").write_text('[source\ntoken = "left-in-the-open"')
    ask = start_api()

    broken, orders = wait_until(
        lambda: (all := ask("/status"))[1]["snapshot"] and all[1]["snapshot"]["held"] and all, "it to be held"
    )
    assert (broken["name"], broken["snapshot"]) == ("broken", None)
    assert "line 1" in broken["trouble"]
    assert "left-in-the-open" not in broken["trouble"]
    assert orders["health"] == held.command("status").returncode
    one = ask("/connectors/{name}/status", name="orders")
    assert one["snapshot"]["held"]["identity"] == door.posts[0].identity
    assert ask("/connectors/{name}/check", name="orders")["passed"]
    assert ask("/connectors/{name}/catalog", name="orders")
    assert "line 1" in ask("/connectors/{name}/check", 422, name="broken")["error"]

    (tmp_path / "broken.toml").unlink()
    wait_until(lambda: len(ask("/status")) == 1, "the removed config to be forgotten")


def test_sinks_and_parts_are_told_apart_only_where_there_are_some(start_api, inbox, door, start_daemon):
    door.answer(202, 422)
    inbox.put("a.txt", b"1\n2\n")
    start_daemon(source=inbox.source(), door=door.settings(), parts={"split": "lines"}).wait_for("refused")
    start_daemon(name="plain", source=inbox.source(), door=door.settings()).wait_for("refused")
    ask = start_api()

    routed, plain = (ask("/connectors/{name}/status", name=name) for name in ("orders", "plain"))

    [sink] = routed["snapshot"]["sinks"]
    assert (sink["delivered"], sink["held"]["sink"], routed["snapshot"]["splitting"]["parts"]) == (
        1,
        "door",
        1,
    )
    assert list(routed["sink_history"]) == ["door"]
    assert {"sink_history", "sinks", "splitting", "sink"}.isdisjoint([*plain, *plain["snapshot"]])
