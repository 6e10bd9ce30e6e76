"""The same tests on SQLite and on PostgreSQL."""

import asyncio
import io
import random
from contextlib import closing
from dataclasses import asdict

import orjson
import pytest

from connectors.contract import STORAGE_ERRORS, Message, connector_class
from connectors.runtime.cluster import history, schema
from connectors.runtime.cluster.database import Database
from connectors.runtime.cluster.errors import LeaseLostError
from connectors.runtime.cluster.membership import Membership, Report
from connectors.runtime.cluster.outbox import Outbox
from connectors.runtime.cluster.storage import TermStorage
from connectors.runtime.cluster.tables import PostgresTables
from connectors.runtime.history.names import Glob
from connectors.runtime.logs import make_log
from connectors.runtime.settings import HistorySettings, load_settings
from connectors.runtime.settings.cluster import ClusterSettings
from connectors.runtime.state import StateDirectory
from connectors.runtime.storage import LocalStorage
from connectors.runtime.store import Kind, Record
from connectors.testing import ApiConformance, FolderConformance
from rig.folders import Tree

pytestmark = pytest.mark.anyio
LOG = make_log("test", silent=True)
ODD = "caf\udce9 \0 ' % ? 注文"


async def joined(settings):
    member = Membership(settings, wants_all=False)
    await member.join()
    await member.rebalance(Report())
    return member


@pytest.fixture
def settings(cluster, inbox, door):
    settings = load_settings(
        cluster.configure(source=inbox.source(), door=door.settings(), lease="1h").desk.config_file
    )
    settings.state_path.mkdir()
    return settings


@pytest.fixture(params=["sqlite", "postgres"])
async def storage(request, settings):
    """Its `publish` does what a daemon does a few times a second."""
    if request.param == "sqlite":
        with LocalStorage(StateDirectory(settings.state_path)) as storage:
            storage.publish = lambda: asyncio.sleep(0)
            yield storage
        return
    member = await joined(settings)
    with TermStorage(settings, member, outbox := Outbox(member), is_command=False) as storage:

        async def publish():
            await outbox.send()
            await member.beat(Report())

        storage.publish = publish
        yield storage
    await member.leave()


def stored(record):
    return asdict(record) | {"labels": None}


@pytest.mark.parametrize("seed", range(3))
async def test_a_store_holds_what_was_last_saved(storage, seed):
    chance, store, model = random.Random(seed), storage.store, {}
    for number in range(60):
        if model and chance.random() < 0.25:
            record, _ = model.pop(chance.choice([*model]))
            store.delete(record)
            continue
        is_new = not model or chance.random() < 0.5
        record, body = (
            (Record(f"{ODD}{number}", f"c{number}", 3), None) if is_new else chance.choice([*model.values()])
        )
        record.kind, record.sink = chance.choice([*Kind]), chance.choice([None, "audit"])
        record.fingerprint, record.since, record.at_source = ODD, chance.random() * 2e9, chance.random() < 0.5
        if chance.random() < 0.6:
            record.attach(
                Message(record.identity, body := chance.randbytes(chance.choice([0, 9, 99_999])), None, ODD)
            )
        store.save(record)
        model[record.id] = record, body if record.kind.holds_message else None
    await storage.publish()

    assert [*map(stored, store.of_kind(*Kind))] == [stored(record) for record, _ in model.values()]
    assert [store.read(r) if r.has_body else None for r in store.after(0, 99)] == [
        b for _, b in model.values()
    ]
    assert store.totals() == (len(model), sum(len(body or b"") for _, body in model.values()))
    parked = [record for record, _ in model.values() if record.kind is Kind.PARKED]
    assert store.count(Kind.PARKED) == sum(store.parked_by_sink().values()) == len(parked)
    assert store.get(10**9) is None


async def test_buffers_are_apart_from_each_other_and_from_the_parked_list(storage):
    for sink, count in (("audit", 3), ("orders", 1), ("empty", 0)):
        records = [
            Record(f"{sink}{n}", "c", 2, kind=Kind.COPY, unsaved_body=io.BytesIO(b"ab")) for n in range(count)
        ]
        storage.buffer(sink).save(*records)
    assert storage.buffered() == {"audit": (3, 6), "orders": (1, 2)}
    first, *rest = storage.buffer("audit").after(0, 9)
    assert storage.buffer("audit").after(first.id, 1)[0].identity == rest[0].identity == "audit1"
    assert storage.store.of_kind(*Kind) == []


async def test_progress_and_pauses_are_kept(storage):
    ledger = storage.open_ledger(LOG, 1)
    for correlation in ("ended", "begun"):
        progress = ledger.begin(correlation, None, lambda: None)
        progress.fingerprint = ODD
        ledger.mark(progress, "door", 0, 500)
        assert ledger.write()
        if correlation == "ended":
            ledger.discard(progress)
    assert [(p.correlation, p.fingerprint, p.done) for p in storage.saved_progress()] == [
        ("begun", ODD, {"door": [0, 500]})
    ]
    storage.pause("audit").touch()
    assert (storage.is_paused("audit"), storage.is_paused("door")) == (True, False)
    storage.pause("audit").unlink(missing_ok=True)
    assert not storage.is_paused("audit")


async def test_a_transaction_that_fails_leaves_nothing(storage):
    tables = storage.source_tables("file", connector_class("file").schema, LOG)
    with pytest.raises(STORAGE_ERRORS), tables.transaction():
        tables.executemany("INSERT INTO long_names VALUES (?, ?)", [(b"a", b"1"), (b"a", b"2")])
    tables.execute("INSERT INTO long_names VALUES (?, ?)", [b"\xff\0", b"?"])
    assert tables.execute("SELECT *, '?' FROM long_names WHERE ? = 1", [True]).fetchall() == [
        (b"\xff\0", b"?", "?")
    ]


def event(number, name):
    fields = {"time": "2026-01-01T00:00:00Z", "connector": "orders", "correlation": f"c{number}"}
    identity = f"/in/order-{number}.xml:1:2"
    return orjson.dumps({"event": name, **fields, "identity": identity, "size": 2, "seq": 0}) + b"\n"


async def test_the_history_is_searched_by_name_and_by_glob(storage):
    with closing(storage.open_history(HistorySettings())) as writer:
        for name in ("picked_up", "delivered"):
            for number in range(30):
                writer.write(event(number, name))
                await storage.publish()
    found = [(e["event"], e["correlation"]) for e in storage.history().entries(["order-17.xml"])]
    assert found == [("picked_up", "c17"), ("delivered", "c17")]
    names = dict.fromkeys(storage.history().names(Glob("order-?7.*")))
    assert [*names] == ["/in/order-27.xml", "/in/order-17.xml"]


async def test_the_shared_history_is_kept_by_age_and_by_size(settings, cluster):
    member = await joined(settings)
    outbox = Outbox(member)
    for number in range(20):
        outbox.add_line(event(number, "x" * 2**20))
        await outbox.send()
    await history.prune(member.db, HistorySettings(max_size="16MiB"))
    assert cluster.database.rows("SELECT min(id), max(id) FROM history") == [(5, 20)]
    cluster.database.rows("UPDATE history SET at = at - interval '31 days' WHERE id < 11")
    await history.prune(member.db, HistorySettings())
    assert cluster.database.rows("SELECT min(id) FROM history") == [(11,)]
    await member.leave()


async def test_the_database_itself_refuses_every_write_after_the_lease(settings, cluster):
    """The replica's own clock says that it has an hour left."""
    member = await joined(settings)
    with TermStorage(settings, member, outbox := Outbox(member), is_command=False) as storage:
        tables = storage.source_tables("file", connector_class("file").schema, LOG)
        cluster.database.rows("UPDATE replicas SET expires_at = now()")
        for write in (
            lambda: storage.store.save(Record("order", "c", 1)),
            lambda: tables.execute("DELETE FROM ledger"),
            storage.pause().touch,
        ):
            with pytest.raises(LeaseLostError):
                write()
        outbox.add_line(event(1, "delivered"))
        with pytest.raises(LeaseLostError):
            await outbox.send()
    await member.leave()


async def test_a_frozen_transaction_does_not_keep_its_claims(settings, cluster):
    frozen = await joined(settings)
    frozen.db.rows("BEGIN")
    frozen.db.rows("DELETE FROM ledger")
    cluster.database.rows("UPDATE replicas SET expires_at = now()")
    successor = await joined(settings)
    async with asyncio.timeout(30):
        while not successor.share.is_whole:
            await successor.rebalance(Report())
    frozen.end()
    await successor.leave()


async def test_replicas_that_start_at_once_make_one_schema_and_one_has_the_claim(settings):
    members = await asyncio.gather(*(joined(settings) for _ in range(6)))
    assert len({member.group for member in members}) == 1
    assert sum(member.share.is_whole for member in members) == 1
    for member in members:
        await member.leave()


class OnPostgres:
    """A source's own rules, which elsewhere are tested on SQLite."""

    @pytest.fixture(autouse=True)
    def tables_in_postgres(self, postgres, monkeypatch, tmp_path):
        (url_file := tmp_path / "postgres.url").write_text(postgres.new_database().url())
        with closing(Database(ClusterSettings(url_file=url_file), "orders", 30)) as db:
            parts = schema.parts_for(self.connector.manifest.type)
            db.run(lambda connection: schema.migrate(connection, db.schema, {}, parts))
            monkeypatch.setattr(LocalStorage, "source_tables", lambda *_: PostgresTables(db, None))
            yield


class TestFolder(OnPostgres, FolderConformance):
    connector = connector_class("file")

    @pytest.fixture
    def upstream(self, tmp_path):
        return Tree(tmp_path / "place", str(tmp_path / "place"), {"type": "file"})


class TestApi(OnPostgres, ApiConformance):
    connector = connector_class("jira")

    @pytest.fixture
    def upstream(self, start_site):
        return start_site("jira-cloud")
