"""When a source of tables exports them, through a real daemon."""

import pytest

from rig.extract import Extract
from tests.system.operating import done, status_of

pytestmark = pytest.mark.slow


def test_a_failed_table_waits_for_a_retry_and_a_restart_repeats_nothing_fresh(make_daemon, tmp_path):
    tables = {"good": "SELECT 1 AS n", "late": "FROM 'late.csv'", "edited": "SELECT 1 AS n"}
    daemon = make_daemon(source={"type": "sql", "tables": tables}, extract={"dir": "out"}).start()
    extract = Extract(tmp_path / "out/orders")

    def exported():
        return sorted(event["table"] for event in daemon.events("exporting"))

    daemon.wait_for("passed_over", table="late")
    daemon.wait_for("delivered", times=2)
    assert "late.csv" in status_of(daemon)[0]["passed_over"]["examples"]["late"]
    (tmp_path / "late.csv").write_text("n\n2\n")
    done(daemon, "retry")
    daemon.wait_for("delivered", identity="late")
    assert exported() == ["edited", "good", "late", "late"]
    assert daemon.stop() == 0

    tables["edited"] = "SELECT 3 AS n"
    daemon.start().wait_for("delivered", identity="edited")
    assert exported() == ["edited"]
    done(daemon, "resend", "go*")
    daemon.wait_for("delivered", identity="good")
    assert [extract.rows(table) for table in tables] == [[(1,)], [(2,)], [(3,)]]


def test_a_stop_ends_a_long_query_and_publishes_none_of_it(make_daemon, tmp_path):
    tables = {"endless": "SELECT max(hash(n)) FROM range(1000000000000000) t(n)"}
    daemon = make_daemon(source={"type": "sql", "tables": tables}, extract={"dir": "out"}).start()
    daemon.wait_for("picked_up")
    assert daemon.stop() == 0
    assert Extract(tmp_path / "out/orders").meta() == {}
