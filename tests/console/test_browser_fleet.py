"""Deadlines, lasting totals and shared settings in Chromium."""

import pytest
from playwright.sync_api import expect

from rig.commands import toml_text
from tests.console.browsing import HOSTILE, assert_sound, begin, press

pytestmark = pytest.mark.slow


def test_an_overdue_connector_is_worth_a_look_and_its_totals_outlast_a_restart(
    make_daemon, inbox, door, start_console, visit, axe
):
    inbox.put("order.json", b"{}")
    expected = [{"name": HOSTILE, "match": "*.edi", "every": "1s"}]
    daemon = make_daemon(source=inbox.source(after="delete"), door=door.settings())
    assert daemon.once() == 0
    daemon.config["expect"] = expected
    daemon.start().wait_for("overdue")
    console = start_console()
    page = visit(console)

    expect(page.locator("tbody .badge.worth_a_look")).to_have_text("overdue")
    expect(page.locator("#counts")).to_contain_text("0 stuck")
    expect(page.locator("tbody tr")).to_contain_text(HOSTILE)
    expect(page.locator("[data-label=Delivered]")).to_contain_text("1last ")
    assert_sound(page, axe)

    press(page, "orders")
    expect(page.locator("#overdue")).to_contain_text(f"{HOSTILE}: 1 missing since")
    expect(page.locator("#totals dd").first).to_contain_text(" ago")
    expect(page.locator("#totals dd").nth(1)).to_have_text("1")
    assert_sound(page, axe)

    with console.api() as api:
        [status], schemas = (
            api.get("/status").json(),
            api.get("/openapi.json").json()["components"]["schemas"],
        )
    now = status["snapshot"]
    assert (status["health"], now["state"], now["overdue"][0]["name"]) == (1, "overdue", HOSTILE)
    assert (now["delivered"], now["totals"]["delivered"]) == (0, 1)
    assert "overdue" in schemas["State"]["enum"]
    assert schemas["Totals"]["properties"].keys() == {*now["totals"], "delivered_by_sink"}
    assert schemas["Overdue"]["properties"].keys() == now["overdue"][0].keys()


def test_a_config_with_shared_settings_gets_a_page_that_says_to_edit_it_by_hand(
    inbox, door, start_console, visit, axe, tmp_path
):
    whole = {"source": inbox.source(), "door": door.settings()}
    configs = {
        "base": (whole, "heir.toml extends"),
        "heir": ({"extends": "base.toml"}, "has extends"),
        "varied": ({"vars": {"partner": "acme"}, **whole}, "has vars"),
        "orphan": ({"extends": "missing.toml"}, "has extends"),
    }
    for name, (config, _) in configs.items():
        (tmp_path / f"{name}.toml").write_text(toml_text({"state_dir": f"{name}.state", **config}))
    page = visit(start_console())
    for name, (_, why) in configs.items():
        press(page, name)
        press(page, "Edit")
        expect(page.locator("#by-hand")).to_contain_text(why)
        if name == "orphan":
            assert_sound(page, axe)
        press(page, "Overview")

    begin(page, "file", "missing")
    expect(page.locator("main")).to_contain_text("orphan.toml extends")
