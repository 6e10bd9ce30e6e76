"""The console and replicas."""

import socket
import stat
import tomllib

import pytest
from playwright.sync_api import expect

from rig.console import Console
from tests.cluster.conftest import Cluster
from tests.console.browsing import answer, begin, door_answers, fill, press
from tests.system.operating import NEVER_BY_ITSELF

pytestmark = pytest.mark.slow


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

    press(page, "Status")
    cluster.make("twin/west").start()
    expect(rows).to_contain_text(["<b>east", "west #", "west #"], timeout=60_000)


def test_the_form_adds_replicas_and_an_outage_shows_no_counts(
    postgres, tmp_path, start_console, inbox, door, visit
):
    database = postgres.new_database()
    page = visit(start_console(env={"XDG_STATE_HOME": str(tmp_path / "state")}))
    begin(page, "file", "orders")
    fill(page, {"source.path": str(inbox.path)})
    press(page, "Sink")
    answer(page, door_answers(door) | {"cluster.url_file": database.url(), "cluster.lease": "5s"})
    expect(page.locator("main")).to_contain_text("doorstep_orders, which a start creates")
    assert not page.locator(".stuck").count()
    assert database.password not in page.content()
    press(page, "Sink")
    assert database.password not in page.content()
    press(page, "Review")
    press(page, "Save")

    saved = tomllib.loads((tmp_path / "orders.toml").read_text())
    assert saved["cluster"] == {"url_file": "secrets/orders/url", "lease": "5s"}
    assert {} not in saved.values()
    secret = tmp_path / "secrets/orders/url"
    assert (secret.read_text().strip(), stat.S_IMODE(secret.stat().st_mode)) == (database.url(), 0o600)

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        secret.write_text(database.url(closed.getsockname()[1]))
        press(page, "Go to its page")
        expect(page.locator("#state .badge")).to_have_text("database unavailable")
        expect(page.locator("#counts li").last).to_have_text("- parked")
        press(page, "Overview")
        for count in ("Delivered", "Parked"):
            expect(page.locator(f"td[data-label={count}]")).to_have_text("-")
