"""One damaged message in the state is named, is never sent, and leaves the others usable."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.system.operating import done, parked, refusing, state_becomes

FIRST, SECOND = b"first order: 100 pallets", b"second order"


@pytest.fixture
def two_parked(inbox, door, make_daemon):
    """A stopped daemon with FIRST and SECOND parked as 1 and 2, and a door that now accepts them."""
    door.answer(422)
    inbox.put("first.txt", FIRST)
    inbox.put("second.txt", SECOND)
    daemon = make_daemon(
        source=inbox.source(after="delete"), door=door.settings(), delivery={"park_after": 1}
    )
    assert daemon.once() == 75
    door.answer(202)
    return daemon


def change_bytes(daemon, old, new):
    path = daemon.state_dir / "parked.db"
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def run_sql(daemon, statement, database="parked.db"):
    with closing(sqlite3.connect(daemon.state_dir / database)) as db, db:
        db.execute(statement)


DAMAGE = {
    "a byte of the body": lambda daemon: change_bytes(daemon, b"100 pallets", b"900 pallets"),
    "a byte of the name": lambda daemon: change_bytes(daemon, b'"first.txt"', b'"firsu.txt"'),
    "the envelope's syntax": lambda daemon: change_bytes(daemon, b'"first.txt"', b'"first.txt\xff'),
    "a short body": lambda daemon: run_sql(daemon, "UPDATE bodies SET body = x'00' WHERE id = 1"),
    "no body": lambda daemon: run_sql(daemon, "DELETE FROM bodies WHERE id = 1"),
    "a flag": lambda daemon: run_sql(daemon, "UPDATE records SET at_source = 1 WHERE id = 1"),
    "a number": lambda daemon: run_sql(daemon, "UPDATE records SET size = 'x' WHERE id = 1"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_message_is_named_and_the_rest_still_replays(damage, two_parked, door, tmp_path):
    daemon, named = two_parked, f"{two_parked.state_dir / 'parked.db'} is damaged"
    DAMAGE[damage](daemon)

    assert [entry["id"] for entry in parked(daemon)] == [1, 2]
    shown = daemon.command("parked show", "1", "--json")
    assert (shown.returncode, named in json.loads(shown.stdout)[0]["damage"]) == (1, True)
    exported = daemon.command("parked export", "--all", "--to", tmp_path / "out")
    assert (exported.returncode, named in exported.stderr) == (1, True)
    assert (tmp_path / "out" / "2-second.txt").read_bytes() == SECOND
    assert not (tmp_path / "out" / "1-first.txt").exists()

    replayed = daemon.command("parked replay", "--all")
    assert (replayed.returncode, named in replayed.stderr, door.bodies) == (1, True, [SECOND])
    assert [entry["id"] for entry in parked(daemon)] == [1]
    done(daemon, "parked drop", "1", "--yes")
    assert parked(daemon) == []


@pytest.mark.parametrize("damage", ["a byte of the body", "no body", "the envelope's syntax"])
def test_a_running_daemon_replays_a_damaged_message_only_with_a_new_body(damage, two_parked, door, tmp_path):
    DAMAGE[damage](two_parked)
    daemon = two_parked.start()
    state_becomes(daemon, "idle")
    assert "is damaged" in daemon.command("parked replay", "1").stderr
    (tmp_path / "mended").write_bytes(FIRST)
    done(daemon, "parked replay", "1", "--body", tmp_path / "mended")
    assert (door.bodies, [entry["id"] for entry in parked(daemon)]) == ([FIRST], [2])


def test_a_database_cut_to_nothing_is_not_taken_for_a_new_one(two_parked):
    path = two_parked.state_dir / "parked.db"
    path.write_bytes(b"")
    assert two_parked.start().wait() == 78
    assert f"{path} is damaged" in two_parked.events("exiting")[0]["detail"]
    assert f"{path} is damaged" in two_parked.command("parked list").stderr
    assert path.read_bytes() == b""


def test_a_database_that_is_gone_is_named(two_parked):
    (two_parked.state_dir / "parked.db").unlink()
    assert two_parked.once() == 0
    assert "parked.db is gone" in two_parked.events("state_missing")[0]["detail"]


@pytest.mark.parametrize(
    "change",
    ["mtime_ns = '17x0'", "mtime_ns = CAST(x'31ff' AS TEXT)", "size = 'big'", "name = 7", "gone_since = 'x'"],
)
def test_a_damaged_ledger_row_is_named_and_costs_one_repeat(change, inbox, door, make_daemon):
    inbox.put("a", b"a")
    inbox.put("b", b"b")
    daemon = make_daemon(source=inbox.source(), door=door.settings())
    assert daemon.once() == 0
    run_sql(daemon, f"UPDATE ledger SET {change} WHERE name = x'61'", "source-file.db")

    named = f"{daemon.state_dir / 'source-file.db'} is damaged"
    assert named in daemon.command("status").stdout
    assert named in done(daemon, "check")
    assert (daemon.once(), door.bodies) == (0, [b"a", b"b", b"a"])
    assert named in daemon.events("state_damaged")[0]["detail"]
    assert (daemon.once(), daemon.events("state_damaged")) == (0, [])


@pytest.mark.slow
def test_a_damaged_tally_of_a_queue_is_named_and_stops_nothing(rabbitmq, door, make_daemon):
    queue = rabbitmq.new_queue(quorum=True)
    daemon = make_daemon(source=rabbitmq.source(queue), door=door.settings())
    assert daemon.once() == 0
    run_sql(daemon, "UPDATE exposure SET subscriptions = 'x'", "source-stomp.db")
    rabbitmq.publish(queue, FIRST)
    assert (daemon.once(), door.bodies) == (0, [FIRST])
    assert "source-stomp.db is damaged" in daemon.events("state_damaged")[0]["detail"]


@pytest.fixture
def with_damaged_copy(rabbitmq, door, start_daemon):
    """The message has been delivered twice, and a byte of its safety copy has changed."""

    def with_damaged_copy(delivery_limit):
        queue = rabbitmq.new_queue(quorum=True, delivery_limit=delivery_limit)
        rabbitmq.publish(queue, FIRST, id="1")
        door.answer(503)
        daemon = start_daemon(source=rabbitmq.source(queue), door=door.settings())
        daemon.wait_for("unavailable")
        daemon.stop()
        daemon.start().wait_for("unavailable")
        daemon.stop()
        change_bytes(daemon, b"100 pallets", b"900 pallets")
        return daemon, queue

    return with_damaged_copy


@pytest.mark.slow
def test_a_damaged_copy_is_made_anew_before_its_message_is_parked(with_damaged_copy, door):
    daemon, _ = with_damaged_copy(delivery_limit=20)
    door.answer(refusing(FIRST))
    state_becomes(daemon.start(), "held")
    done(daemon, "park")
    state_becomes(daemon, "idle")
    door.answer(202)
    done(daemon, "parked replay", "--all")
    assert door.bodies == [FIRST]


def test_a_damaged_copy_of_a_dropped_message_is_parked_and_the_queue_moves(with_damaged_copy, rabbitmq, door):
    daemon, queue = with_damaged_copy(delivery_limit=1)
    rabbitmq.publish(queue, SECOND, id="2")
    door.answer(202)
    assert daemon.once() == 75
    assert (door.bodies, "is damaged" in parked(daemon)[0]["reason"]) == ([SECOND], True)
