"""The sources against an emulator that other people wrote, from their own measurements of live sites."""

from datetime import UTC, datetime, timedelta

import pytest

from connectors.contract import CredentialError, Verdict
from connectors.testing import Trial
from rig import backlot
from tests.apis.sources import connector_for, remarks

pytestmark = pytest.mark.slow

COUNT = 130
PLACES = {
    "slack": {"channel": "orders"},
    "jira": {"project": "orders", "issuetype": "Task", "status": "Open", "title": "An order"},
    "confluence": {"space": "orders", "title": "An order"},
    "github": {"repo": "orders", "subtype": "issue", "state": "open", "title": "An order"},
}


def record(source_type, number, **more):
    def at(seconds):
        return (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=number, seconds=seconds)).isoformat()

    writer = {"author_email": "writer@example.com"}
    notes = [
        {"content": f"remark {n}", **writer, "created" if source_type == "slack" else "created_ts": at(n + 1)}
        for n in range(3 * (number == 0))
    ]
    return {
        "source_type": source_type,
        "doc_id": f"{source_type}-{number}",
        "content": f"order {number}",
        "created": at(0),
        "visibility": "public",
        "replies" if source_type == "slack" else "comments": notes,
        **writer,
        **PLACES[source_type],
        **more,
    }


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    if not backlot.is_available():
        pytest.skip("backlot cannot be installed")
    corpus = [record(source_type, number) for source_type in PLACES for number in range(COUNT)]
    corpus.append(record("confluence", COUNT, visibility="private"))
    with (
        backlot.Backlot(tmp_path_factory.mktemp("backlot"), corpus) as emulator,
        backlot.Shim(emulator) as shim,
    ):
        yield shim


@pytest.fixture(params=PLACES)
def trial(request, shim, tmp_path):
    settings = shim.settings(request.param) | {"limiter": {"rate": 100_000, "dir": str(tmp_path)}}
    return Trial(connector_for(request.param), settings, tmp_path / "trial")


def test_everything_but_the_restricted_page_arrives_once(trial):
    stages = trial.ask(lambda connector: connector.check_connection())
    assert [(stage.name, stage.verdict) for stage in stages][-1] == ("sample", Verdict.PASSED), stages

    assert (len(trial.run()), trial.parked(), trial.status.passed_over) == (COUNT, [], {})
    ids = {entity["body"]: id for id, entity in trial.entities.items()}
    assert ids.keys() == {f"order {number}" for number in range(COUNT)}
    # Confluence's ids rise with time, and so give the comments' order. The emulator's do not.
    assert sorted(remarks(trial, ids["order 0"])) == ["remark 0", "remark 1", "remark 2"]
    assert all(entity["author"]["name"] and entity["created"] for entity in trial.entities.values())
    assert trial.run() == []


def test_a_wrong_token_stops_the_run(trial):
    trial.settings["token"] = "wrong"
    with pytest.raises(CredentialError):
        trial.run(patience=3)
