"""What keeps a replica from joining."""

from dataclasses import replace

import pytest

from connectors.runtime.cluster import schema
from tests.system.operating import done, status_of

SNAPSHOT = """
    SELECT table_name, column_name, (SELECT array_agg(version ORDER BY part) FROM versions),
        (SELECT count(*) FROM replicas), (SELECT sum(number) FROM claims)
    FROM information_schema.columns WHERE table_schema = 'doorstep_orders' ORDER BY 1, 2
"""


@pytest.fixture
def configured(cluster, inbox, door):
    return cluster.configure(source=inbox.source(), door=door.settings())


def all_output(replica, *verbs):
    results = [replica.command(verb) for verb in verbs]
    return [result.returncode for result in results], "".join(r.stdout + r.stderr for r in results)


def assert_no_part_of_the_url(text, database):
    assert "hush" not in text
    assert f"{database.port}" not in text


@pytest.mark.parametrize(
    ("url", "code", "words"),
    [
        (lambda db: replace(db, password="hush-wrong").url(), 77, "refused the login"),
        (lambda db: db.url().replace(f":{db.password}", ""), 77, "refused the login"),
        (lambda db: db.url() + "_hush", 78, "does not exist"),
        (lambda db: replace(db, password="hush%zz").url(), 78, "percent-encoded"),
        (lambda db: db.url() + "?hush=1", 78, "cannot read this URL"),
        (lambda db: db.url() + "?sslmode=hush", 78, "cannot read this URL"),
        (lambda db: f'"{db.url()}"', 78, "without quotes"),
        (lambda db: db.url().rpartition("/")[0] + "/postgres", 78, "GRANT CREATE"),
    ],
    ids=["password", "no password", "database", "escape", "option", "value", "quotes", "rights"],
)
def test_a_wrong_url_ends_the_start_and_reaches_no_output(configured, url, code, words):
    replica = configured.make("a", url(configured.database))
    assert replica.start().wait() == code
    codes, text = all_output(replica, "check")
    assert (codes, words in text, words in replica.log) == ([code], True, True)
    assert_no_part_of_the_url(text + replica.log, configured.database)


def test_an_unreachable_database_is_an_outage(configured, inbox, door, start_proxy):
    proxy = start_proxy(configured.database.port)
    proxy.stop()
    inbox.put("order", b"order")
    replica = configured.make("a", configured.database.url(proxy.port))
    assert replica.once("--timeout", "1s") == 75
    replica.start().wait_for("database_unavailable")
    codes, text = all_output(replica, "check", "status", "parked list", "pause", "config show")
    assert (codes, text.count("Connection refused"), door.posts) == ([75, 2, 75, 75, 0], 4, [])
    assert_no_part_of_the_url(text + replica.log, replace(configured.database, port=proxy.port))
    proxy.start()
    door.wait_for_accepted()


@pytest.mark.parametrize("part", ["runtime", "source file"])
def test_a_newer_schema_is_left_untouched(configured, part):
    assert configured.make("a").once() == 0
    configured.database.rows(f"UPDATE versions SET version = version + 1 WHERE part = '{part}'")
    before, replica = configured.database.rows(SNAPSHOT), configured.make("b")
    assert replica.start().wait() == 78
    assert "newer Doorstep" in replica.log
    assert all_output(replica, "check", "pause")[0] == [78, 78]
    assert configured.database.rows(SNAPSHOT) == before


@pytest.mark.slow
def test_a_later_release_waits_until_the_earlier_one_has_stopped(configured, inbox, door, tmp_path):
    (tmp_path / "later").mkdir()
    (tmp_path / "later/sitecustomize.py").write_text(
        "from connectors.runtime.cluster import schema\n"
        "schema.MIGRATIONS += ('ALTER TABLE records ADD COLUMN novelty text',)\n"
    )
    (old,) = configured.start("old")
    new = configured.make("new", env={"PYTHONPATH": str(tmp_path / "later")}).start()
    assert "must change the shared tables" in new.wait_for("not_joining")["detail"]
    inbox.put("1", b"1")
    old.wait_for("delivered")
    assert old.stop() == 0
    inbox.put("2", b"2")
    new.wait_for("delivered")
    assert door.bodies == [b"1", b"2"]
    version = configured.database.rows("SELECT version FROM versions WHERE part = 'runtime'")
    assert (version, old.start().wait()) == ([(len(schema.MIGRATIONS) + 1,)], 78)


@pytest.mark.slow
def test_another_config_under_the_same_name_is_refused(configured, inbox, door):
    (a,) = configured.start("a")
    other = configured.make("b", source=inbox.source(after="delete"), door=door.settings(flow="invoices"))
    assert other.start().wait() == 78
    assert "they differ in door.flow, source.after" in other.log
    assert other.command("check").returncode == 78

    tuned = configured.make("c", source=inbox.source(min_age="1s"), door=door.settings(timeout="9s")).start()
    configured.settle(a, tuned)
    assert "2 running; one replica works" in done(tuned, "check")
    assert (a.stop(), tuned.stop(), other.once()) == (0, 0, 0)


@pytest.mark.slow
def test_a_reload_that_the_others_do_not_agree_with_is_refused(configured, inbox, door):
    a, b = configured.one_by_one("a", "b")
    b.config["door"] = door.settings(flow="invoices")
    b.write_config()
    result = b.command("reload")
    assert (result.returncode, "they differ in door.flow" in result.stderr) == (78, True)
    assert "they differ in door.flow" in b.wait_for("reload_refused")["detail"]
    configured.settle(a, b)


def test_a_source_with_a_sqlite_file_of_its_own_is_refused(configured, tmp_path):
    (tmp_path / "plugin").mkdir()
    (tmp_path / "plugin/sitecustomize.py").write_text(
        "from connectors.sources.file import FileConnector\n"
        "async def open(self): self.context.database(['CREATE TABLE seen (name TEXT)'])\n"
        "FileConnector.open = open\n"
    )
    replica = configured.make("a", env={"PYTHONPATH": str(tmp_path / "plugin")})
    assert replica.start().wait() == 78
    assert "Context.tables()" in replica.log


@pytest.mark.cold_start
def test_without_a_cluster_no_database_driver_is_loaded(start_daemon, inbox, door):
    daemon = start_daemon(source=inbox.source(), door=door.settings())
    daemon.wait_for("started")
    with open(f"/proc/{daemon.pid}/maps") as maps:
        assert "psycopg" not in maps.read()
    assert "replicas" not in status_of(daemon)[0]
