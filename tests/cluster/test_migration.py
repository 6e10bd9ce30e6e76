"""`doorstep state migrate`."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from connectors.operate.replicas import copying, migration
from connectors.runtime.settings import load_settings
from rig.waiting import wait_until
from tests.system.operating import done, parked, refusing, status_of

FORMAT_1 = Path(__file__).parents[1] / "runtime/format_1"


def alone(replica):
    """Takes `[cluster]` out of its config, and gives what puts it back."""
    table = replica.config.pop("cluster")
    replica.write_config()

    def put_back():
        replica.config["cluster"] = table
        replica.write_config()

    return put_back


@pytest.mark.slow
def test_a_state_goes_into_the_database_and_back_whole(cluster, inbox, door, start_door):
    audit = start_door()
    audit.answer(503)
    sinks = {"audit": {"type": "door", "buffer": "1MiB", **audit.settings(flow="audit")}}
    cluster.configure(source=inbox.source(), door=door.settings(), sinks=sinks, delivery={"park_after": 1})
    first = cluster.make("a")
    with_cluster = alone(first)
    door.answer(refusing(b"bad"))
    for body in (b"1", b"bad", b"2"):
        inbox.put(body.decode(), body)
    first.start().wait_for("delivered", times=2)
    done(first, "pause", "--sink", "audit")
    assert first.stop() == 0

    def all_that_is_known(daemon):
        status = status_of(daemon)[0]
        events = json.loads(done(daemon, "trace", "bad", "--json"))["events"]
        totals = status["totals"] | {key: round(status["totals"][key]) for key in ("since", "last_delivery")}
        totals["delivered_by_sink"] = +Counter(totals["delivered_by_sink"])
        return parked(daemon), status["sinks"], totals, status["backlog"], events

    before = all_that_is_known(first)
    with_cluster()
    assert first.start().wait() == 78
    assert "doorstep state migrate" in first.log
    assert "1 parked, " in done(first, "state migrate")
    assert "no state to move" in done(first, "state migrate")
    assert all_that_is_known(cluster.desk) == before
    alone(first)
    assert first.start().wait() == 78

    last = cluster.make("z")
    assert "3 buffered" in done(last, "state migrate", "--to-local")
    assert cluster.make("b").start().wait() == 78
    alone(last)
    assert all_that_is_known(last) == before
    door.answer(202)
    audit.answer(202)
    done(last, "resume")
    done(last, "parked replay", "--all")
    assert last.once() == 0
    assert (door.bodies, audit.bodies) == ([b"1", b"2", b"bad"], [b"1", b"bad", b"2"])


@pytest.fixture
def with_released_state(cluster, inbox, door):
    cluster.configure(source=inbox.source(identity_root="/srv/inbox"), door=door.settings())

    def with_released_state(label, kind="files"):
        replica = cluster.make(label)
        shutil.copytree(FORMAT_1 / kind, replica.state_dir)
        return replica

    return with_released_state


def test_the_released_states_of_two_machines_are_joined(cluster, door, with_released_state):
    for replica in (with_released_state("a"), with_released_state("b", "queue")):
        done(replica, "state migrate")
    assert cluster.database.rows("SELECT count(*) FROM ledger") == [(3,)]
    assert [each["kind"] for each in parked(cluster.desk, "--copies")] == [*["parked"] * 3, "safety copy"]
    done(cluster.desk, "parked replay", "--all")
    assert door.bodies == [b'{"order": 1}', bytes(range(256)) * 40, b"refused"]


def test_nothing_is_moved_while_a_replica_runs(cluster, with_released_state):
    late = with_released_state("late")
    cluster.start("a")
    assert "Stop every replica first" in late.command("state migrate").stderr
    assert "Stop every replica first" in cluster.desk.command("state migrate", "--to-local").stderr
    assert (late.state_dir / "parked.db").exists()


class PowerCutError(Exception):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("direction", ["to_shared", "to_local"])
def test_a_move_that_is_cut_at_any_step_is_finished_by_the_next(
    cluster, with_released_state, monkeypatch, direction
):
    replica = with_released_state("a")
    move = migration.Migration(load_settings(replica.config_file))
    there, back = (
        (move.to_shared, move.to_local) if direction == "to_shared" else (move.to_local, move.to_shared)
    )
    if direction == "to_local":
        back()
    steps_left = float("inf")

    def cutting(step):
        def cut_or_go_on(*arguments):
            nonlocal steps_left
            if (steps_left := steps_left - 1) == 0:
                raise PowerCutError
            return step(*arguments)

        return cut_or_go_on

    for owner, name in ((migration, "sync"), (migration, "fetch"), (copying, "insert"), (Path, "rename")):
        monkeypatch.setattr(owner, name, cutting(getattr(owner, name)))
    for cut_at in range(1, 99):
        steps_left = cut_at
        try:
            there()
            break
        except PowerCutError:
            if replica.state_dir.joinpath("shared").exists() or direction == "to_shared":
                there()
        back()
    steps_left = float("inf")
    move.to_shared()
    assert 8 < cut_at < 98
    assert [each["size"] for each in parked(replica)] == [12, 10240]
    assert cluster.database.rows("SELECT count(*) FROM ledger") == [(3,)]


def test_a_move_that_loses_the_database_leaves_the_state_where_it_was(
    cluster, with_released_state, start_proxy
):
    replica, proxy = with_released_state("a"), start_proxy(cluster.database.port)
    cluster.make("a", cluster.database.url(proxy.port))
    proxy.stop()
    assert replica.command("state migrate").returncode == 75
    alone(replica)
    assert len(parked(replica)) == 2
    replica.start().wait_for("started")
    wait_until(lambda: status_of(replica)[0]["parked"] == 2, "its status")
