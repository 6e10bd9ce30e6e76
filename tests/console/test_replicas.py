"""A console on a machine where no replica runs."""

from playwright.sync_api import expect

from rig.console import Console
from tests.cluster.conftest import Cluster
from tests.system.operating import NEVER_BY_ITSELF


def test_it_shows_who_holds_what_and_parks_and_replays_there(postgres, tmp_path, adopt, inbox, door, visit):
    cluster = Cluster(postgres.new_database(), tmp_path, adopt)
    cluster.configure(source=inbox.source(after="delete"), door=door.settings(), delivery=NEVER_BY_ITSELF)
    cluster.one_by_one("<b>east", "west")
    door.answer(422, 202)
    inbox.put("order.json", b"order")
    console = adopt(Console(cluster.desk.folder)).start()
    page = visit(console)
    page.get_by_role("link", name="orders", exact=True).click()

    rows = page.locator("#replicas tbody tr")
    expect(rows).to_contain_text(["<b>east", "west"], timeout=60_000)
    expect(rows).to_contain_text(["the lead", "nothing"])
    expect(rows).to_contain_text(["order.json", "standby"], timeout=60_000)
    page.get_by_role("button", name="Park it").click()
    inbox.wait_for_names()
    page.locator("#counts").get_by_role("link", name="parked").click()
    page.get_by_role("button", name="Replay all").click()
    assert [post.body for post in door.wait_for_accepted()] == [b"order"]
