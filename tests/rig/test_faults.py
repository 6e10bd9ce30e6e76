import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from rig.ports import HOST
from rig.scripted_door import Early, Endless, Gate, HangUp, Reply, Silence
from rig.waiting import wait_until


@pytest.fixture
def client():
    with httpx.Client(trust_env=False, timeout=30) as client:
        yield client


def test_the_door_answers_posts_in_turn_and_keeps_probes_and_journal_apart(door, client):
    door.answer(Reply(429, b"slow", {"Retry-After": "1"}), lambda post: 422 if post.body == b"bad" else 202)
    client.head(f"{door.url}/queues/orders")
    client.post(f"{door.url}/journal", content=b'{"event": "started"}\n{"event": "stopped"}\n')
    replies = [client.post(f"{door.url}/queues/orders", content=body) for body in (b"a", b"bad", b"c")]
    assert [reply.status_code for reply in replies] == [429, 422, 202]
    assert (replies[0].text, replies[0].headers["retry-after"]) == ("slow", "1")
    assert (door.bodies, len(door.probes), door.connections) == ([b"c"], 1, 1)
    assert door.journal("stopped") == [{"event": "stopped"}]


def test_a_gate_holds_a_post_until_released(door, client):
    door.answer(gate := Gate())
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(client.post, door.url, content=b"a")
        assert door.wait_for_posts()[0].status is None
        gate.release(201)
        assert reply.result().status_code == 201


def test_a_lost_reply_counts_as_accepted_and_silence_does_not(door, client):
    door.answer(HangUp(202), Silence())
    with pytest.raises(httpx.RemoteProtocolError):
        client.post(door.url, content=b"lost")
    with pytest.raises(httpx.ReadTimeout):
        client.post(door.url, content=b"ignored", timeout=httpx.Timeout(30, read=0.2))
    door.wait_for_posts(2)
    assert door.bodies == [b"lost"]


def test_an_early_answer_comes_before_the_body_is_sent(door):
    door.answer(Early(413, over=10))
    with socket.create_connection((HOST, door.port), 30) as raw:
        raw.sendall(b"POST / HTTP/1.1\r\nContent-Length: 11\r\nExpect: 100-continue\r\n\r\n")
        assert raw.recv(100).startswith(b"HTTP/1.1 413 ")
        assert raw.recv(100) == b""


def test_an_endless_answer_keeps_coming(door, client):
    door.answer(Endless())
    with client.stream("POST", door.url) as reply:
        assert len(next(reply.iter_bytes(5_000_000))) == 5_000_000


def test_a_tls_door_closes_idle_connections_and_restarts_on_its_port(start_door, certificates):
    door = start_door(tls=certificates)
    with httpx.Client(verify=certificates.client_context(), trust_env=False, timeout=30) as client:
        client.post(door.url, content=b"a")
        wait_until(lambda: door.close_idle() or not door.open_connections, "the idle connection to close")
        door.stop()
        with pytest.raises(httpx.ConnectError):
            client.post(door.url, content=b"b")
        door.start()
        client.post(door.url, content=b"c")
    assert door.bodies == [b"a", b"c"]


@pytest.fixture
def link(start_proxy):
    """A proxy, and the two ends of one connection through it that has carried a byte."""
    with socket.create_server((HOST, 0)) as listener:
        proxy = start_proxy(listener.getsockname()[1], record=True)
        with socket.create_connection((HOST, proxy.port), 30) as near, listener.accept()[0] as far:
            far.settimeout(30)
            near.sendall(b"1")
            assert far.recv(10) == b"1"
            yield proxy, near, far


def assert_silent(end):
    end.settimeout(0.2)
    with pytest.raises(TimeoutError):
        end.recv(10)
    end.settimeout(30)


def test_a_stall_delays_bytes_and_loses_none(link):
    proxy, near, far = link
    proxy.stall()
    near.sendall(b"2")
    assert_silent(far)
    proxy.resume()
    assert far.recv(10) == b"2"
    assert proxy.passed("to_server") == b"12"


def test_a_half_open_connection_hides_even_a_close_until_it_is_cut(link):
    proxy, near, far = link
    proxy.half_open()
    near.sendall(b"2")
    near.close()
    assert_silent(far)
    proxy.cut()
    assert far.recv(10) == b""


def test_a_refusing_proxy_still_carries_its_open_connections(link):
    proxy, _, far = link
    proxy.refuse()
    proxy.throttle(100)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((HOST, proxy.port))
    far.sendall(b"12345")
    wait_until(lambda: proxy.passed("to_client") == b"12345", "the throttled bytes")
    assert [len(chunk.data) for chunk in proxy.traffic if chunk.direction == "to_client"] == [2, 2, 1]
