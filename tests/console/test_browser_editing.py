"""A form keeps what was typed, says what it will change, and has a way on from every mistake."""

import os
import shutil
import stat
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from playwright.sync_api import expect

from rig.console import Console
from rig.duckdb import oldest_duckdb
from rig.ports import HOST
from rig.postgres import Postgres, extension_file
from rig.scripted_door import Silence
from tests.console.browsing import (
    answer,
    assert_sound,
    begin,
    door_answers,
    field,
    fill,
    follow,
    login_for,
    press,
    step_of,
)

pytestmark = pytest.mark.slow

NOBODY = 65534


@pytest.fixture
def write(tmp_path, inbox, door):
    def write(more="", name="orders", folder=tmp_path, token='token = "the-first-token"'):
        (config := folder / f"{name}.toml").write_text(
            f'state_dir = "{name}.state"\n[source]\ntype = "file"\npath = "{inbox.path}"\n\n'
            f'[door]\nurl = "{door.url}"\nflow = "orders"\n{token}\n{more}'
        )
        return config

    return write


@pytest.fixture
def console(start_console, tmp_path):
    return start_console(env={"XDG_STATE_HOME": str(tmp_path / "state")})


def test_a_tab_keeps_the_ticks(start_site, console, visit, door, tmp_path):
    site = start_site("jira-cloud")
    site.containers |= {2: "OPS", 3: "HR", 4: "LEGAL"}
    page = visit(console)
    begin(page, "jira", "tickets")
    fill(page, login_for(site))
    press(page, "Scope")
    for project in ("ENG", "OPS"):
        page.get_by_role("checkbox", name=project).check()
    press(page, "Sink")
    fill(page, door_answers(door))
    follow(page, "Review", "Save")

    assert tomllib.loads((tmp_path / "tickets.toml").read_text())["source"]["scope"] == {
        "allow": ["ENG", "OPS"]
    }


def test_the_review_shows_what_changes_and_a_save_without_any_says_so(write, console, visit, axe, tmp_path):
    before = (config := write()).read_text()
    page = visit(console)
    follow(page, "orders", "Edit", "Sink", "Connection", "Review")
    expect(page.locator("#changes")).to_contain_text("Nothing.")
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("Nothing was changed in orders")

    follow(page, "Go to its page", "Edit", "Sink")
    field(page, "door.flow").fill("invoices")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert step_of(page) == "Review", "another flow on the same server needs no secret"
    press(page, "Sink")
    fill(page, {"door.token": "the-second-token"})
    press(page, "Review")
    expect(page.locator("#changes dd")).to_have_text(["from orders to invoices", "replaced not shown"])
    assert_sound(page, axe)
    assert config.read_text() == before
    press(page, "Save")
    assert 'flow = "invoices"\ntoken_file = "secrets/orders/token"\n' in config.read_text()
    assert (tmp_path / "secrets/orders/token").read_text() == "the-second-token\n"


def test_a_name_is_mended_at_the_review_and_an_old_state_or_a_taken_port_is_told(
    write, console, visit, make_daemon, inbox, door, tmp_path
):
    deleted = make_daemon(
        name="orders_eu", source=inbox.source(), door=door.settings(), state_dir="state/doorstep/orders_eu"
    )
    assert deleted.once() == 0
    deleted.config_file.unlink()
    write('[http]\nlisten = "127.0.0.1:9464"\n', name="other")
    page = visit(console)
    begin(page, "file", "orders-eu")
    fill(page, {"source.path": "inbox"})
    press(page, "Sink")
    page.get_by_role("radio", name="Extract").check()
    answer(page, {"extract.dir": "extracts", "http.listen": "127.0.0.1:9464"})
    expect(page.get_by_role("alert")).to_contain_text('Name it "orders_eu"')

    field(page, "name").fill("orders_eu")
    press(page, "Rename")
    expect(page.get_by_role("alert")).to_contain_text("other.toml listens on port 9464 too")
    press(page, "http.listen")
    answer(page, {"http.listen": "127.0.0.1:9465"})
    expect(page.locator(".stages li", has_text="earlier connector")).to_contain_text("choose another name")
    field(page, "name").fill("orders_2")
    press(page, "Save")
    assert (step_of(page), page.get_by_text("earlier connector").count()) == ("Review", 0)
    press(page, "Save")
    assert sorted(path.name for path in tmp_path.glob("*.toml")) == ["orders_2.toml", "other.toml"]


SQL = '''\
[source]
type = "sql"
DATABASE
[source.tables]
# For finance.
orders = """
SELECT id, replace(password, '*', '') AS hint
FROM ORDERS
WHERE password = '' OR password <> '*'
"""  # monthly
# For sales.
one = "SELECT 1 AS one"

[extract]
dir = "extracts"
'''


@pytest.fixture(params=["files", pytest.param("postgres", marks=[pytest.mark.broker, pytest.mark.slow])])
def sql_config(request, tmp_path, tmp_path_factory, cleanup):
    """Ask for it before the browser, beside which nothing can be downloaded."""
    (tmp_path / "orders.csv").write_text("id,password\n1,x\n")
    text = SQL.replace("DATABASE", "").replace("ORDERS", "'orders.csv'")
    if request.param == "postgres":
        if not (Postgres.is_installed and (extension := extension_file("postgres"))):
            pytest.skip("PostgreSQL or DuckDB's extension for it is not installed")
        server = cleanup.enter_context(Postgres(tmp_path_factory.mktemp("postgres")))
        server.execute(
            "CREATE TABLE orders (id int, password text); CREATE ROLE reader LOGIN PASSWORD 'hush';"
            "GRANT SELECT ON orders TO reader"
        )
        login = f'connection = "postgresql://reader:hush@{HOST}:{server.port}/postgres"'
        database = f'database = {{ type = "postgres", {login}, extension_file = "{extension}" }}'
        text = SQL.replace("DATABASE", database).replace("ORDERS", "orders")
    (config := tmp_path / "sales.toml").write_text(text)
    return config, {"PYTHONPATH": str(oldest_duckdb())} if request.param == "postgres" else {}


def test_a_sql_source_with_tables_is_probed_and_its_queries_are_edited_in_place(
    sql_config, start_console, visit
):
    config, env = sql_config
    before = config.read_text()
    page = visit(start_console(env=env))
    follow(page, "sales", "Edit", "Probe")
    expect(page.locator(".stages")).to_contain_text("orders: id")
    assert not page.locator(".stuck").count()
    press(page, "Scope")
    expect(page.get_by_role("row", name="orders")).to_contain_text("Yes")
    shown = field(page, "source.tables").input_value()
    assert "AS hint\nFROM" in shown
    fill(page, {"source.tables": shown.replace("SELECT id,", "SELECT id + 1 AS id,")})
    follow(page, "Review", "Save")
    assert config.read_text() == before.replace("SELECT id,", "SELECT id + 1 AS id,")


def test_a_misspelt_key_is_removed_and_a_list_keeps_its_comments(write, console, visit, axe):
    config = write(token='tokn = "the-first-token"')
    include = 'include = [\n  "*.xml",  # orders\n  "*.csv",  # prices\n]\n'
    config.write_text(before := config.read_text().replace("\n[door]", f"{include}\n[door]"))
    page = visit(console)
    follow(page, "orders", "Edit", "Review")
    expect(page.get_by_role("button", name="Save")).to_be_disabled()
    assert "the-first-token" not in page.content()
    assert_sound(page, axe)
    press(page, "door.token")
    fill(page, {"door.token": "the-second-token"})
    follow(page, "Remove door.tokn", "Connection")
    fill(page, {"source.include": "*.csv\n*.json"})
    follow(page, "Review", "Save")

    expected = before.replace('tokn = "the-first-token"', 'token_file = "secrets/orders/token"')
    assert config.read_text() == expected.replace('  "*.xml",  # orders\n', "").replace(
        "prices\n", 'prices\n  "*.json",\n'
    )


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write for another user")
def test_root_writes_a_secret_for_the_daemons_user_and_checks_as_that_user(write, adopt, cleanup, visit):
    folder = Path(cleanup.enter_context(TemporaryDirectory()))  # pytest's own folders let no other user in.
    write(folder=folder, token='token_file = "token"')
    (folder / "token").write_text("the-first-token")
    (folder / "orders.state").mkdir()
    for path in (folder, folder / "token", folder / "orders.state"):
        shutil.chown(path, NOBODY, NOBODY)
    for earlier in ("secrets", "secrets/orders"):  # As a save leaves them before the daemon has ever run.
        (folder / earlier).mkdir(mode=0o700)
    page = visit(adopt(Console(folder)).start())
    follow(page, "orders", "Edit", "Sink")
    answer(page, {"door.token": "the-second-token"})
    follow(page, "Save", "Go to its page", "Check")
    written = (folder / "secrets/orders/token").stat()
    assert (written.st_uid, stat.S_IMODE(written.st_mode)) == (NOBODY, 0o600)
    assert not page.locator(".stages .stuck").count()

    (folder / "secrets").chmod(0o700)
    (folder / "secrets/by-hand").touch(0o644)  # Only its folder protects this one.
    follow(page, "Edit", "Sink")
    answer(page, {"door.token": "the-third-token"})
    follow(page, "Save", "Go to its page", "Check")
    failed = page.locator(".stages li", has=page.locator(".stuck"))
    expect(failed).to_contain_text("cannot read")
    expect(failed).to_contain_text(f"into the folder {folder}/secrets.")


def test_a_remedy_names_the_field_and_no_temporary_file(console, visit, inbox, door):
    door.answer_probes(401)
    page = visit(console)
    begin(page, "file", "orders")
    fill(page, {"source.path": "inbox"})
    press(page, "Sink")
    answer(page, door_answers(door))
    expect(page.locator(".stages li", has=page.locator(".stuck"))).to_contain_text(
        "post there in door.token."
    )
    assert "token_file" not in page.locator("main").inner_text()


def test_a_door_that_hangs_costs_the_check_only_its_own_part(write, console, visit, door):
    write()
    door.answer_probes(Silence())
    page = visit(console)
    follow(page, "orders", "Check")
    expect(page.locator("section", has_text="Source").locator(".fine").first).to_be_visible()
    expect(page.locator(".stages li", has=page.locator(".stuck"))).to_contain_text("none came within 25 s")
