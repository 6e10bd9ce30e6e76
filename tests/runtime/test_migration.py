"""State of format 1 opens whole. The files in `format_1` were written by commit 40161a4."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from connectors.contract import discard_damaged_rows
from connectors.folders import _ledger
from connectors.runtime.database import open_database
from connectors.runtime.store import MIGRATIONS, DamagedError, Kind, Store
from connectors.sources.stomp._exposure import Exposure, Tally, open_tallies
from tests.system.operating import done


@pytest.fixture
def state(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "state"))


def contents(store):
    return [
        (record.kind, record.status, record.message(b"").filename, record.has_body and store.read(record))
        for record in store.of_kind(*Kind)
    ]


def format_of(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


@pytest.mark.parametrize("read_only", [True, False])
def test_parked_files_and_notes_are_all_there(state, read_only):
    path = state / "files" / "parked.db"
    with closing(Store(path, read_only=read_only)) as store:
        assert read_only or store.verify() == []
        assert contents(store) == [
            (Kind.PARKED, 422, "order.json", b'{"order": 1}'),
            (Kind.PARKED, 422, "caf\udce9.bin", bytes(range(256)) * 40),
            (Kind.NOTE, 422, None, False),
        ]
        assert store.get(1).identity == "/srv/inbox/order.json:1700000001:12"
    assert format_of(path) == (1 if read_only else len(MIGRATIONS))
    assert read_only or format_of(f"{path}.v1.bak") == 1


def test_what_a_killed_daemon_left_in_the_write_ahead_log_is_there(state):
    with closing(Store(state / "queue" / "parked.db")) as store:
        assert store.verify() == []
        assert contents(store) == [(Kind.PARKED, 422, None, b"refused"), (Kind.COPY, 503, None, b"waiting")]
        assert store.of_kind(Kind.COPY)[0].endangered, "its queue may have dropped it"


def test_a_migrated_body_has_a_checksum(state):
    path = state / "files" / "parked.db"
    with closing(Store(path)) as store:
        store.verify()
    path.write_bytes(path.read_bytes().replace(b'{"order": 1}', b'{"order": 7}'))
    with closing(Store(path)) as store, pytest.raises(DamagedError, match="body of message 1"):
        store.read(store.get(1))


def test_the_ledger_of_kept_files_is_whole(state):
    path = state / "files" / "source-file.db"
    with closing(open_database(path, _ledger.MIGRATIONS, survives_power_cut=False)) as db:
        assert discard_damaged_rows(db, "ledger", None, effect="", sound=_ledger.SOUND_ROW) is None
        assert len(_ledger.Ledger(db, "/srv/inbox").names()) == 3


def test_a_queue_s_uncopied_deliveries_stay_counted(state, cleanup):
    def database(migrations):
        db = open_database(state / "queue" / "source-stomp.db", migrations, survives_power_cut=False)
        return cleanup.enter_context(closing(db))

    context = SimpleNamespace(cache=database, log=None)
    exposure = Exposure(open_tallies(context), "/queue/orders", context, heartbeat=5)
    assert exposure.tally == Tally(1, None, 0, 0, 0, 0, "")


def test_parked_messages_stay_with_the_door_when_a_second_sink_is_added(
    state, inbox, door, start_door, make_daemon
):
    audit = start_door()
    daemon = make_daemon(
        source=inbox.source(),
        sinks={"audit": {"type": "door", "endpoint": audit.url}},
        door=door.settings(),
        state_dir=str(state / "files"),
    )

    done(daemon, "parked replay", "--all")

    assert (door.bodies, audit.bodies) == ([b'{"order": 1}', bytes(range(256)) * 40], [])
    assert door.posts[0].identity == "/srv/inbox/order.json:1700000001:12"
