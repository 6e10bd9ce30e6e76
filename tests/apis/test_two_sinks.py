"""One set of API calls feeds a door and an extract."""

import json

import pytest

from rig.extract import Extract
from tests.apis.sources import quickly_on


@pytest.mark.slow
@quickly_on("jira-cloud", "slack")
def test_the_extract_gets_all_while_the_door_is_down_and_nothing_is_fetched_twice(
    site, door, make_reader, tmp_path
):
    ids = sorted(site.add(f"order {number}") for number in range(12))
    door.answer(503)
    daemon = make_reader()
    daemon.config["door"]["buffer"] = "1MiB"
    daemon.config["extract"] = {"dir": "extracts"}
    daemon.start().wait_for("delivered", times=12, sink="extract")
    assert daemon.stop() == 0

    extract = Extract(tmp_path / "extracts" / "orders")
    assert sum(len(extract.rows(table)) for table in extract.meta() if "comment" not in table) >= 12
    site.stop()
    door.answer(202)
    daemon.start()

    door.wait_for_accepted(12)
    assert sorted(json.loads(body)["id"] for body in door.bodies) == ids
    assert not daemon.events("delivered", sink="extract")
