"""Both daemons against the real local door."""

from base64 import b64decode

GOOD, BAD = b'{"id": 1}', b'{"name": "no id"}'


def stored(door):
    return [b64decode(message["body_base64"]) for message in door.messages()]


def test_a_daemon_waits_through_404_until_its_flow_appears(feed, local_door, start_daemon):
    feed.put(GOOD)
    settings = local_door.settings(flow="later", flow_file=local_door.flow_file("later"))
    daemon = start_daemon(source=feed.source(), door=settings)
    daemon.wait_for("unavailable", status=404, times=2)

    local_door.set_flow("later")
    daemon.wait_for("delivered")

    assert daemon.stop() == 0
    assert (stored(local_door), feed.left()) == ([GOOD], [])


def test_a_422_holds_the_queue_until_its_message_is_removed(feed, local_door, start_daemon):
    local_door.set_flow("orders", validate=[{"expression": "id", "message": "An order needs an id."}])
    feed.put(BAD, GOOD)
    source = feed.source(hold_limit="1s") if feed.type == "stomp" else feed.source()
    daemon = start_daemon(source=source, door=local_door.settings())
    refusal = daemon.wait_for("refused", status=422, times=3)
    assert "An order needs an id." in refusal["detail"]
    if feed.type == "stomp":
        daemon.wait_for("given_back")
    assert not daemon.events("delivered")

    feed.remove(BAD)
    daemon.wait_for("delivered")

    assert daemon.stop() == 0
    assert daemon.events("withdrawn", correlation=refusal["correlation"])
    assert (stored(local_door), feed.left()) == ([GOOD], [])


def test_a_repeat_after_sigkill_has_the_same_identity_and_is_stored_once(
    feed, local_door, start_proxy, start_daemon
):
    local_door.set_flow("orders", dedup_key="identity")
    proxy = start_proxy(local_door.port)
    proxy.stall("to_client")
    feed.put(GOOD)
    settings = local_door.settings(url=f"http://{proxy.address}", probe=False)
    daemon = start_daemon(source=feed.source(), door=settings)
    [first] = local_door.wait_for_messages()

    daemon.kill()
    proxy.resume()
    daemon.start().wait_for("delivered", identity=first["identity"])

    assert daemon.stop() == 0
    assert local_door.journal("duplicate", identity=first["identity"])
    assert (stored(local_door), feed.left()) == ([GOOD], [])
