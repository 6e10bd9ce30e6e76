"""What a request looks like, and the settings that change it."""

import re

import pytest

from gateway_client import Message, Outcome

pytestmark = pytest.mark.anyio

CORRELATION = "0123456789abcdef0123456789abcdef"
FILE = Message("/in/a.csv:17:3", b"a,b", "text/csv", "a.csv")


async def test_a_post_carries_the_bytes_unchanged_and_every_header_of_the_wire(door, connect):
    body = bytes(range(256)) * 4096
    answer = await connect().post(Message("order-17", body, "image/png", "a.png"), CORRELATION)

    [post] = door.posts
    assert (answer.outcome, answer.status) == (Outcome.ACCEPTED, 202)
    assert (post.method, post.path, post.body) == ("POST", "/queues/orders", body)
    assert re.fullmatch(f"00-{CORRELATION}-[0-9a-f]{{16}}-01", post.headers.pop("traceparent"))
    post.headers.pop("accept", None)
    assert post.headers == {
        "host": door.address,
        "user-agent": "doorstep",
        "authorization": "Bearer rig-secret-token",
        "content-length": str(len(body)),
        "content-type": "image/png",
        "content-disposition": 'attachment; filename="a.png"',
        "idempotency-key": "order-17",
        "x-correlation-id": CORRELATION,
        "x-connector": "billing",
    }


async def test_a_bare_empty_message_gets_a_length_a_type_and_a_correlation_of_its_own(door, connect):
    client = connect()
    await client.post(Message("a", b""))
    await client.post(Message("a", b""))

    first, second = door.posts
    assert first.headers["content-length"] == "0"
    assert first.headers["content-type"] == "application/octet-stream"
    assert "content-disposition" not in first.headers
    assert re.fullmatch("[0-9a-f]{32}", first.correlation)
    assert first.correlation != second.correlation


async def test_the_probe_is_a_head_request_with_the_credential(door, connect):
    answer = await connect().probe()

    [probe] = door.requests
    assert (probe.method, probe.path, answer.status) == ("HEAD", "/queues/orders", 200)
    assert probe.headers["authorization"] == "Bearer rig-secret-token"


@pytest.mark.parametrize(
    ("setting", "default", "value"),
    [
        ("identity_header", "idempotency-key", FILE.identity),
        ("correlation_header", "x-correlation-id", CORRELATION),
        ("trace_header", "traceparent", f"00-{CORRELATION}-"),
        ("connector_header", "x-connector", "billing"),
        ("filename_header", "content-disposition", "a.csv"),
    ],
)
async def test_each_header_can_be_renamed_or_left_out(door, connect, setting, default, value):
    for overrides in ({}, {setting: "X-Renamed"}, {setting: ""}):
        await connect(**overrides).post(FILE, CORRELATION)

    usual, renamed, without = (post.headers for post in door.posts)
    assert renamed["x-renamed"].startswith(value)
    assert renamed.keys() - {"x-renamed"} == without.keys() == usual.keys() - {default}


async def test_paths_and_further_headers_are_settings(start_door, connect):
    door = start_door(journal_path="/api/v2/events")
    client = connect(
        door,
        url=f"{door.url}/api/",
        flow="eu/new orders",
        queue_path="v2/{flow}/in?wait=1",
        journal_path="/v2/events",
        headers={"X-Tenant": "acme", "User-Agent": "mine"},
    )
    await client.post(FILE)
    await client.probe()
    await client.post_events(b"{}\n")

    queue = "/api/v2/eu%2Fnew%20orders/in?wait=1"
    assert [request.path for request in door.requests] == [queue, queue, "/api/v2/events"]
    assert {(r.headers["x-tenant"], r.headers["user-agent"]) for r in door.requests} == {("acme", "mine")}


async def test_an_endpoint_is_posted_to_as_written_and_has_no_journal(door, connect):
    client = connect(url=None, flow=None, endpoint=f"{door.url}/hook/a/?sig=a%2Fb&v=1")
    await client.post(FILE)

    assert door.posts[0].path == "/hook/a/?sig=a%2Fb&v=1"
    with pytest.raises(ValueError, match="no journal"):
        await client.post_events(b"{}\n")


async def test_text_from_a_source_stays_inside_its_header(door, connect):
    awkward = 'caf\udce9 "é"\r\nX-Extra: 1'
    message = Message(awkward, b"x", "text/plain\r\nX-Extra: 1", awkward, {"Region": awkward, "a b": "c"})
    answer = await connect(connector="Büro 1").post(message)

    headers = door.posts[0].headers
    assert answer.outcome is Outcome.ACCEPTED
    assert not {"x-extra", "a b"} & headers.keys()
    assert headers["idempotency-key"] == headers["region"] == 'caf%E9%20"%C3%A9"%0D%0AX-Extra:%201'
    assert headers["content-type"] == "application/octet-stream"
    assert headers["content-disposition"].endswith("UTF-8''caf%E9%20%22%C3%A9%22%0D%0AX-Extra%3A%201")
    assert headers["x-connector"] == "B%C3%BCro%201"


async def test_forwarded_headers_replace_none_of_the_wire(door, connect):
    names = ["Authorization", "X-Api-Key", "Content-Length", "Host", "Idempotency-Key", "X-Connector"]
    forwarded = dict.fromkeys([*names, "Transfer-Encoding", "Content-Type"], "theirs")
    await connect(token_header="X-Api-Key").post(Message("a", b"x", headers=forwarded))

    assert door.bodies == [b"x"]
    assert b"theirs" not in door.posts[0].head
