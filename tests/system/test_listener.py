"""`[http] listen`: what a scrape and the two probes say."""

import signal
import socket

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from rig.scripted_door import Gate, Reply
from rig.waiting import wait_until


class Listener:
    def __init__(self, daemon):
        self.daemon = daemon
        self.url = daemon.wait_for("listening")["url"]

    def get(self, path):
        response = httpx.get(f"{self.url}{path}", trust_env=False, timeout=30)
        return response.status_code, response.text

    def value(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        wanted = {"connector": self.daemon.name, **labels}.items()
        samples = (s for family in families for s in family.samples if s.name == f"doorstep_{name}")
        return next((sample.value for sample in samples if sample.labels.items() >= wanted), None)

    def wait_for_readiness(self, status, state):
        wait_until(lambda: self.get("/readyz") == (status, f"{state}\n"), f"/readyz to say {state}")


@pytest.fixture
def listen(start_daemon, inbox, door):
    def listen(**config):
        config = {"source": inbox.source(after="delete"), "http": {"listen": "127.0.0.1:0"}, **config}
        return Listener(start_daemon(door=door.settings(), **config))

    return listen


@pytest.mark.slow
def test_metrics_follow_a_message_from_held_to_parked(listen, inbox, door):
    door.answer(lambda request: Reply(422, b"door's words") if request.body == b"bad" else 202)
    for name in ("good", "bad", "behind"):
        inbox.put(f"{name}.json", name.encode())
    listener = listen(name='or"ders')
    listener.wait_for_readiness(503, "held")
    wait_until(lambda: listener.value("backlog_messages") == 2, "the backlog to be counted")

    assert listener.get("/healthz")[0] == 200
    assert listener.value("attempts_total", outcome="accepted") == 1
    assert listener.value("attempts_total", outcome="refused") >= 1
    assert listener.value("attempts_total", outcome="unavailable") == 0
    assert listener.value("attempt_duration_seconds_count") >= 2
    assert listener.value("in_flight_messages") == 1
    assert listener.value("held_age_seconds") > 0
    assert listener.value("oldest_age_seconds") > 29 * 86_400
    assert (listener.value("state", state="held"), listener.value("state", state="idle")) == (1, 0)
    assert listener.value("build_info", source="file") == 1
    assert not any(text in listener.get("/metrics")[1] for text in ("bad.json", "door's words", "rig-secret"))

    assert listener.daemon.command("park").returncode == 0
    listener.wait_for_readiness(200, "idle")
    assert [listener.value(name) for name in ("parked_messages", "held_age_seconds")] == [1, 0]


@pytest.mark.slow
def test_in_an_outage_it_lives_but_is_not_ready_and_holds_nothing(listen, inbox, door):
    door.answer(503)
    inbox.put("a", b"a")
    listener = listen()
    listener.wait_for_readiness(503, "door unavailable")
    assert listener.get("/healthz") == (200, "alive\n")
    assert listener.value("held_age_seconds") == 0

    door.answer(202)
    listener.wait_for_readiness(200, "idle")


def test_while_it_drains_it_lives_but_is_not_ready(listen, inbox, door):
    door.answer(gate := Gate())
    inbox.put("a", b"a")
    listener = listen()
    door.wait_for_posts()
    listener.daemon.signal(signal.SIGTERM)
    listener.wait_for_readiness(503, "stopping")
    assert listener.get("/healthz")[0] == 200
    gate.release()
    assert listener.daemon.wait() == 0


def test_a_backlog_that_the_source_cannot_count_is_left_out(listen, rabbitmq):
    listener = listen(source=rabbitmq.source(rabbitmq.new_queue()))
    listener.wait_for_readiness(200, "idle")
    assert (listener.value("backlog_messages"), listener.value("parked_messages")) == (None, 0)


def test_a_port_in_use_stops_it_before_anything_is_taken(start_daemon, inbox, door):
    inbox.put("a", b"a")
    daemon = start_daemon(
        source=inbox.source(), door=door.settings(), env={"DOORSTEP_HTTP__LISTEN": door.address}
    )
    assert daemon.wait() == 78
    (line,) = daemon.events()
    assert f"http.listen: {door.address} is in use. Stop what listens there" in line["detail"]
    assert door.requests == []


def test_callers_that_send_nonsense_or_nothing_harm_neither_delivery_nor_the_log(
    listen, inbox, door, cleanup
):
    listener = listen()
    address = ("127.0.0.1", httpx.URL(listener.url).port)
    cleanup.enter_context(socket.create_connection(address)).sendall(b"GET /met")
    with socket.create_connection(address, timeout=30) as caller:
        caller.sendall(b"\xff\x00 nonsense\r\n\r\n")
        assert caller.recv(100).startswith(b"HTTP/1.1 400")
    inbox.put("a", b"a")
    door.wait_for_accepted()

    assert listener.get("/elsewhere")[0] == 404
    assert listener.daemon.stop() == 0
    assert all(line.startswith("{") for line in listener.daemon.log.splitlines())
