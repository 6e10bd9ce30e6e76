import sqlite3
from contextlib import closing

import pytest

from connectors.runtime.database import open_database, open_to_read
from connectors.runtime.errors import ExitError

FIRST = "CREATE TABLE orders (id); INSERT INTO orders VALUES (17)"
SECOND = "ALTER TABLE orders ADD COLUMN total DEFAULT 0"


@pytest.fixture
def old(tmp_path):
    open_database(tmp_path / "state.db", [FIRST], survives_power_cut=True).close()
    return tmp_path / "state.db"


def contents(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0], db.execute("SELECT * FROM orders").fetchall()


def test_a_migration_backs_up_first(old):
    open_database(old, [FIRST, SECOND], survives_power_cut=True).close()
    assert contents(old) == (2, [(17, 0)])
    assert contents(f"{old}.v1.bak") == (1, [(17,)])


def test_a_migration_that_fails_changes_nothing(old):
    with pytest.raises(ExitError):
        open_database(old, [FIRST, f"{SECOND}; DELETE FROM missing"], survives_power_cut=True)
    assert contents(old) == (1, [(17,)])


def test_a_reader_sees_an_old_format_as_the_current_one_without_changing_it(old):
    with closing(open_to_read(old, [FIRST, SECOND])) as db:
        assert db.execute("SELECT total FROM orders").fetchall() == [(0,)]
    assert contents(old) == (1, [(17,)])
