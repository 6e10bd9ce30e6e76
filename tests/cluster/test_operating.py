"""An operator's commands, from a machine on which no replica runs."""

import json
import signal

import httpx
import pytest

from rig.waiting import wait_until
from tests.fleet.conftest import Hook
from tests.system.operating import NEVER_BY_ITSELF, done, parked, refusing, state_becomes, status_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("running", [True, False], ids=["replicas run", "none runs"])
def test_what_one_replica_has_parked_is_replayed_from_elsewhere(cluster, inbox, door, tmp_path, running):
    source = inbox.source(after="delete")
    cluster.configure(source=source, door=door.settings(), in_flight=2, delivery={"park_after": 1})
    replicas, desk = cluster.start("a", "b"), cluster.desk
    door.answer(refusing(b"bad", b"worse", b"worst"))
    for body in (b"bad", b"worse", b"worst"):
        inbox.put(f"Objednávka {body.decode()}\udce9.xml", body)
    inbox.wait_for_names()
    wait_until(lambda: not cluster.database.rows("SELECT 1 FROM records WHERE at_source"), "the settling")
    if not running:
        assert [replica.stop() for replica in replicas] == [0, 0]
    ids = {
        each["preview"]: str(each["id"]) for each in json.loads(done(desk, "parked show", "--all", "--json"))
    }

    assert "still parked: 422" in desk.command("parked replay", ids["bad"]).stderr
    (tmp_path / "better").write_bytes(b"better")
    assert "Delivered" in done(desk, "parked replay", ids["worse"], "--body", tmp_path / "better")
    assert "Dropped" in done(desk, "parked drop", ids["worst"], "--yes")
    door.answer(202)
    assert "Delivered" in done(desk, "parked replay", "--all")
    assert (door.bodies, parked(desk)) == ([b"better", b"bad"], [])
    totals = status_of(desk)[0]["totals"]
    assert (totals["delivered"], totals["parked"], totals["dropped"]) == (2, 3, 1)
    events = json.loads(done(desk, "trace", "Objedn*bad*", "--json"))["events"]
    assert [event["event"] for event in events] == [
        *("picked_up", "refused", "parked"),
        *("replayed", "refused", "replayed", "delivered"),
    ]
    assert events[0]["replica"] in ("a", "b")


def test_park_retry_and_pause_reach_the_replicas(cluster, inbox, door):
    source = inbox.source(after="delete")
    cluster.configure(source=source, door=door.settings(), in_flight=2, delivery=NEVER_BY_ITSELF)
    replicas, desk = cluster.start("a", "b"), cluster.desk
    door.answer(refusing(b"bad"))
    inbox.put("bad", b"bad")
    status, code = state_becomes(desk, "held")
    (holder,) = [replica["name"] for replica in status["replicas"] if replica["held"]]
    text = desk.command("status").stdout
    assert (code, "REPLICA" in text, f"{holder}  " in text, "32 of 64 slots" in text) == (2, True, True, True)
    done(desk, "retry")
    door.wait_for_posts(2)
    assert "Parked" in done(desk, "park")
    inbox.wait_for_names()

    done(desk, "pause")
    assert {replica["state"] for replica in status_of(desk)[0]["replicas"]} == {"paused"}
    late = cluster.make("c").start()
    for number in range(9):
        inbox.put(str(number), b"%d" % number)
    cluster.settle(*replicas, late)
    wait_until(lambda: status_of(desk)[0]["backlog"] == 9, "all files to be seen")
    assert door.bodies == []
    done(desk, "resume")
    door.wait_for_accepted(9)


@pytest.mark.parametrize("labels", ["a", "ab"])
def test_skip_and_resend_cover_every_replicas_files(cluster, inbox, door, labels):
    desk = cluster.configure(source=inbox.source(), door=door.settings(), in_flight=2).desk
    assert "Paused" in done(desk, "pause")
    replicas = cluster.start(*labels)
    for number in range(10):
        inbox.put(f"{number}.xml", b"%d" % number)
    assert "Skipped 10" in done(desk, "skip")
    done(desk, "resume")
    cluster.settle(*replicas)
    assert done(desk, "resend", "[0-6].xml").startswith("7 ")
    door.wait_for_accepted(7)
    assert "skipped" in done(desk, "trace", "9.xml")
    assert [replica.stop() for replica in replicas] == [0] * len(labels)
    assert sorted(map(int, door.bodies)) == [*range(7)]


def test_status_names_a_silent_replica_and_then_none(cluster, inbox, door):
    (a,) = cluster.configure(source=inbox.source(), door=door.settings()).start("a")
    a.signal(signal.SIGSTOP)
    status, code = state_becomes(cluster.desk, "not responding")
    assert (code, "its lease ends in" in status["detail"]) == (2, True)
    a.signal(signal.SIGCONT)
    a.stop()
    inbox.put("waits", b"waits")
    status, code = status_of(cluster.desk)
    assert (status["state"], status["detail"], status["backlog"], code) == (
        "stopped",
        "no replica runs",
        1,
        2,
    )
    assert "No replica is running" in cluster.desk.command("retry").stderr


def test_a_standby_is_alive_and_ready_and_an_outage_only_not_ready(cluster, inbox, door, start_proxy):
    proxy = start_proxy(cluster.database.port)
    cluster.configure(source=inbox.source(), door=door.settings(), http={"listen": "127.0.0.1:0"})
    (a,) = cluster.start("a")
    b = cluster.make("b", cluster.database.url(proxy.port)).start()
    cluster.settle(a, b)
    url = b.events("listening")[-1]["url"]

    def get(path):
        reply = httpx.get(f"{url}/{path}", trust_env=False)
        return reply.status_code, reply.text.strip()

    assert (get("healthz"), get("readyz")) == ((200, "alive"), (200, "standby"))
    proxy.stop()
    b.wait_for("database_unavailable")
    assert (get("healthz"), get("readyz")) == ((200, "alive"), (503, "database unavailable"))
    assert 'state="database_unavailable"} 1.0' in get("metrics")[1]


def test_one_notice_goes_out_for_all(cluster, inbox, door, start_door, tmp_path):
    hook = Hook(start_door(), tmp_path)
    cluster.configure(source=inbox.source(), door=door.settings(), in_flight=2, notify=hook.settings("1s"))
    a, *others = cluster.one_by_one("a", "b", "c")
    door.answer(503)
    for number in range(30):
        inbox.put(str(number), b"%d" % number)
    assert hook.wait_for()[0]["title"].endswith("door unavailable")
    a.wait_for("notified")
    a.stop()
    cluster.settle(*others)
    door.answer(202)
    door.wait_for_accepted(30)
    wait_until(lambda: "no longer" in hook.wait_for()[-1]["title"], "the end to be told")
    titles = [json.loads(body)["title"].rpartition(": ")[2] for body in hook.door.bodies]
    assert titles[:2] == ["door unavailable", "no longer door unavailable"]


def test_only_the_last_to_lead_tells_of_a_database_outage(
    cluster, inbox, door, start_door, start_proxy, tmp_path
):
    hook, proxy = Hook(start_door(), tmp_path), start_proxy(cluster.database.port)
    cluster.configure(source=inbox.source(), door=door.settings(), notify=hook.settings())
    replicas = []
    for label in "abc":
        replicas.append(
            cluster.make(label, cluster.database.url(proxy.port), notify=hook.settings("2s")).start()
        )
        cluster.settle(*replicas)
    proxy.stop()
    assert hook.wait_for()[0]["title"].endswith("database unavailable")
    proxy.start()
    assert hook.wait_for(2)[1]["title"].endswith("no longer database unavailable")
    assert [bool(replica.events("notified")) for replica in replicas] == [True, False, False]


def test_an_arrival_at_any_replica_counts(cluster, inbox, door):
    expect = [{"name": "orders", "every": "1h", "at_least": 12}]
    cluster.configure(source=inbox.source(), door=door.settings(), in_flight=2, expect=expect)
    (a,) = cluster.start("a")
    a.stop()
    cluster.database.rows("""
        UPDATE documents SET content = convert_to(
            jsonb_set(convert_from(content, 'utf8')::jsonb, '{by_name,orders,start}', '1000')::text, 'utf8'
        ) WHERE name = 'arrivals.json'
    """)
    cluster.start("b", "c")
    assert state_becomes(cluster.desk, "overdue")[0]["overdue"][0]["missing"] == 12
    for number in range(12):
        inbox.put(str(number), b"%d" % number)
    state_becomes(cluster.desk, "idle")
