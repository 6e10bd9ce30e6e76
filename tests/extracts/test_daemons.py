"""Real daemons that publish an extract, from each source of messages and entities."""

import itertools
import json
import random
import shutil
import subprocess
import sys
import time
from contextlib import closing

import duckdb
import httpx
import pytest

from rig import extract_reader
from rig.apis import SITES
from rig.brokers import Message
from rig.chaos.disk import Disk
from rig.commands import doorstep, environment
from rig.duckdb import OLDEST, oldest_duckdb
from rig.extract import Extract
from rig.waiting import wait_until
from tests.system.operating import done, state_becomes
from tests.system.test_power_cut import mounted

SECRET = "hush-of-the-webhook-0123456789"
DAY = 86400


@pytest.fixture
def extract(tmp_path):
    return Extract(tmp_path / "it's [all] here=now" / "orders")


@pytest.fixture
def publisher(make_daemon, extract):
    def publisher(source, settings=None, **config):
        relative = {"dir": extract.folder.parent.name, **(settings or {})}
        return make_daemon(source=source, extract=relative, **config)

    return publisher


@pytest.fixture
def read_meanwhile(cleanup):
    """Starts the oldest DuckDB on an extract, in another directory. Calling the result gives its readings."""

    def read_meanwhile(extract):
        env = environment({"PYTHONPATH": str(oldest_duckdb() or pytest.skip(f"no DuckDB {OLDEST}"))})
        command = [sys.executable, "-P", extract_reader.__file__, extract.file]
        reader = subprocess.Popen(command, cwd="/", env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        cleanup.callback(reader.kill)

        def readings():
            seen = json.loads(reader.communicate(timeout=60)[0])
            assert (seen["version"], seen["failures"]) == (OLDEST, [])
            return seen["readings"]

        return readings

    return read_meanwhile


@pytest.fixture
def start_jira(request, publisher):
    def start_jira(issues):
        site = request.getfixturevalue("start_site")("jira-cloud")
        ids = [site.add("first", at=site.now - 40 * DAY * (number + 1)) for number in range(issues)]
        source = site.settings(interval="1h", webhook={"current_secret": SECRET})
        daemon = publisher(source, http={"listen": "127.0.0.1:0"}).start()
        daemon.wait_for("delivered", times=issues)

        def call(id):
            headers, body = site.webhook(id, SECRET, time.time())
            url = daemon.wait_for("listening")["url"] + "/webhook"
            assert httpx.post(url, headers=headers, content=body, timeout=30).status_code == 200

        return site, ids, daemon, call

    return start_jira


@pytest.mark.slow
def test_files_become_messages_that_verify_accepts(inbox, publisher, extract):
    bodies = {f"{number:03}.bin": random.randbytes(number + 1) for number in range(600)}
    for name, body in bodies.items():
        inbox.put(name, body)
    assert publisher(inbox.source(after="delete")).once() == 0
    assert dict(extract.query("SELECT filename, body FROM messages")) == bodies
    assert (extract.meta()["messages"]["rows"], inbox.names()) == (600, [])
    assert int.from_bytes(extract.file.read_bytes()[12:20], "little") <= 68
    verified = doorstep("extracts", "verify", extract.folder.parent)
    assert verified.returncode == 0, verified.stdout


@pytest.mark.slow
def test_a_queue_becomes_messages(rabbitmq, publisher, extract):
    queue = rabbitmq.new_queue()
    sent = [(f"{number:03}", b"\0order %d" % number) for number in range(700)]
    rabbitmq.publish_many(queue, (Message(body, id=id) for id, body in sent))
    assert publisher(rabbitmq.source(queue)).once() == 0
    assert extract.query("SELECT identity, body FROM messages ORDER BY identity") == sent
    assert (extract.meta()["messages"]["rows"], rabbitmq.drain(queue)) == (700, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "prefix", "kinds"),
    [
        ("jira-dc", "", ["issues"]),
        ("confluence-cloud", "orders_", ["pages", "blogposts"]),
        ("gitlab", "orders_", ["issues", "merge_requests"]),
        ("slack", "orders_", ["threads"]),
        ("github", "orders_", ["issues", "pull_requests"]),
    ],
)
def test_each_api_source_gets_typed_tables(request, publisher, extract, name, prefix, kinds):
    site = request.getfixturevalue("start_site")(name)
    ids = {kind: site.add(f"one of the {kind}", is_other_kind=kind != kinds[0]) for kind in kinds}
    site.comment(ids[kinds[0]], "a remark")
    env = request.getfixturevalue("with_github") if SITES[name].source_type == "github" else None
    assert publisher(site.settings(), env=env).once() == 0

    counts = dict.fromkeys([*kinds, "comments"], 1) | {"attachments": 0, "links": 0}
    assert {table: m["rows"] for table, m in extract.meta().items()} == {
        prefix + t: n for t, n in counts.items()
    }
    for kind, id in ids.items():
        rows = extract.query(f"SELECT id, body, epoch(created)::INT8, extra FROM {prefix}{kind}")
        assert rows == [(id, f"one of the {kind}", pytest.approx(site.docs[id].created, abs=1), None)]
    assert extract.query(f"SELECT entity_id, body FROM {prefix}comments") == [(ids[kinds[0]], "a remark")]


@pytest.mark.slow
def test_a_burst_of_webhooks_is_coalesced_and_touches_only_its_parts(start_jira, extract, read_meanwhile):
    site, ids, daemon, call = start_jira(4)
    readings, before = read_meanwhile(extract), {file: file.stat().st_ino for file in extract.files("issues")}
    publishes = len(daemon.events("published", table="issues"))
    done(daemon, "pause")
    burst = [site.add("new", at=site.docs[ids[0]].created) for _ in range(30)]
    site.delete(ids[1])
    for id in (*burst, ids[1]):
        call(id)
    daemon.wait_for("picked_up", times=4 + 31)
    done(daemon, "resume")
    daemon.wait_for("delivered", times=4 + 31)

    assert {id for (id,) in extract.query("SELECT id FROM issues")} == {*ids, *burst} - {ids[1]}
    assert len(daemon.events("published", table="issues")) - publishes <= 2
    assert sum(file.stat().st_ino != inode for file, inode in before.items()) == 2
    assert {len(tables) for tables in readings()} == {4}

    assert daemon.stop() == 0
    shutil.rmtree(extract.folder)
    assert daemon.once() == 0, "a removed extract is filled again"
    assert extract.meta()["issues"]["rows"] == 33


def kill_among_publishes(daemon, stir, publishes, kills):
    chance = random.Random(1)
    for _ in range(kills):
        daemon.wait_for("started")
        wait_until(lambda: stir() and len(daemon.events("published")) >= publishes / kills, "publishes", 150)
        moment = time.monotonic() + chance.uniform(0, 0.3)
        wait_until(lambda: stir() and time.monotonic() > moment, "a moment to kill it")  # noqa: B023
        daemon.kill()
        daemon.start()


@pytest.mark.timeout(400)
@pytest.mark.parametrize(("publishes", "kills"), [(40, 2), pytest.param(200, 5, marks=pytest.mark.slow)])
def test_the_oldest_duckdb_reads_through_publishes_and_kills(
    publisher, extract, read_meanwhile, publishes, kills
):
    varying = "SELECT n, random() AS x FROM range(3000) t(n) WHERE random() < 0.5"
    daemon = publisher({"type": "sql", "interval": "1ms", "tables": {"a": varying, "b": varying}}).start()
    daemon.wait_for("delivered", times=2)
    wait_until(lambda: len(extract.query("FROM _meta")) == 2, "both tables")
    readings = read_meanwhile(extract)
    kill_among_publishes(daemon, lambda: True, publishes, kills)
    seen = readings()
    assert {tuple(tables) for tables in seen} == {("a", "b")}
    assert len({tables["a"] for tables in seen}) > kills


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_no_file_is_lost_or_doubled_through_200_publishes_and_kills(
    inbox, publisher, extract, read_meanwhile
):
    daemon, numbers = publisher(inbox.source(after="delete")).start(), itertools.count()
    daemon.wait_for("started")
    readings = read_meanwhile(extract)
    kill_among_publishes(
        daemon, lambda: inbox.put(str(n := next(numbers)), b"%d" % n), publishes=200, kills=20
    )
    inbox.wait_for_names()
    counts = [tables["messages"] for tables in readings()]
    assert counts == sorted(counts)
    assert sorted(int(body) for (body,) in extract.query("SELECT body FROM messages")) == [
        *range(next(numbers))
    ]


def test_a_full_disk_settles_nothing_and_leaves_the_extract(inbox, make_daemon, tmp_path, cleanup):
    disk = cleanup.enter_context(closing(Disk(tmp_path / "disk")))
    if not disk.mounted:
        pytest.skip("cannot mount a tmpfs")
    extract = Extract(disk.folder / "orders")
    daemon = make_daemon(source=inbox.source(after="delete"), extract={"dir": disk.folder}).start()
    inbox.put("before", b"x")
    inbox.wait_for_names()
    with disk.full(daemon.pid):
        inbox.put("during", random.randbytes(500_000))
        status, code = state_becomes(daemon, "extract unwritable")
        assert (code, "is full; free some space" in status["detail"]) == (2, True)
        assert (inbox.names(), extract.meta()["messages"]["rows"]) == (["during"], 1)
        daemon.stop()
        assert daemon.once("--timeout", "1") == 75
    assert daemon.once() == 0
    assert (inbox.names(), extract.meta()["messages"]["rows"]) == ([], 2)


@pytest.mark.skipif(not shutil.which("mkfs.ext4"), reason="needs mkfs.ext4")
def test_what_is_settled_survives_a_power_cut(inbox, make_daemon, tmp_path):
    subprocess.run(["mkfs.ext4", "-q", tmp_path / "disk", "32M"], check=True, capture_output=True)
    inbox.put("order", b"the only copy")
    settings = {"dir": tmp_path / "before", "reader_dir": tmp_path / "after"}
    with mounted(tmp_path / "disk", tmp_path / "before"):
        daemon = make_daemon(source=inbox.source(after="delete"), extract=settings).start()
        inbox.wait_for_names()
        daemon.kill()
        shutil.copy(tmp_path / "disk", tmp_path / "disk at the cut")
    with mounted(tmp_path / "disk at the cut", tmp_path / "after") as disk:
        extract = Extract(disk / "orders")
        assert extract.meta()["messages"]["rows"] == 1
        assert extract.query("SELECT body FROM messages") == [(b"the only copy",)]


def test_a_publish_rebuilds_the_master_and_calls_a_url_until_it_answers(inbox, door, publisher, extract):
    door.answer(503, 200)
    url = f"{door.url}/rebuild?key=hush-in-the-query"
    daemon = publisher(
        inbox.source(), {"rebuild": True, "notify": {"url": url, "token": "hush-token"}}
    ).start()
    [call] = door.wait_for_accepted()
    assert (json.loads(call.body), call.headers["authorization"]) == (
        {"source": "orders"},
        "Bearer hush-token",
    )
    assert "/rebuild answered 503" in daemon.wait_for("announce_failed")["detail"]
    assert "hush" not in daemon.log
    with duckdb.connect() as db:
        db.execute((extract.folder.parent / "master.sql").read_text())
        assert db.execute("SELECT count(*) FROM master.messages").fetchall() == [(0,)]


def test_a_daemon_for_a_door_never_imports_duckdb(inbox, door, make_daemon):
    inbox.put("a", b"x")
    daemon = make_daemon(source=inbox.source(), door=door.settings(), env={"PYTHONPROFILEIMPORTTIME": "1"})
    daemon.run_with = "doorstep run"
    assert daemon.once() == 0
    assert "connectors.sinks._door_check" in daemon.log
    assert "duckdb" not in daemon.log
