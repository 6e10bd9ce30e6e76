"""The shape of a request, and what is made of its reply."""

import email
import gzip
import json
import os

import pytest

from gateway_client import Message, Outcome
from rig.scripted_door import Reply

pytestmark = pytest.mark.anyio

FILE = Message("order-17", b"a,b", "text/csv", "a.csv", values={"header.customer": "Acme Corp é"})


@pytest.mark.parametrize("size", [3, 1_000_000])
async def test_a_compressed_form_is_the_same_at_each_attempt(door, connect, size):
    message = Message("1", os.urandom(size), "image/png", "Büro.png")
    client = connect(method="PATCH", multipart="upload", form={"kind": "{ext}", "n": "7"}, compress="gzip")
    for _ in range(2):
        await client.post(message, "c" * 32)

    post, again = door.posts
    form = email.message_from_bytes(
        f"Content-Type: {post.headers['content-type']}\r\n\r\n".encode()
        + (body := gzip.decompress(post.body))
    )
    kind, number, upload = form.get_payload()
    assert (post.method, post.headers["content-encoding"], again.body) == ("PATCH", "gzip", post.body)
    assert (kind.get_payload(), number.get_payload(), upload.get_content_type()) == ("png", "7", "image/png")
    assert 'name="upload"; filename="Büro.png"'.encode() in body
    assert b"\r\n\r\n" + message.body + b"\r\n--" in body


async def test_headers_keep_their_case_and_host_can_be_set(door, connect):
    headers = {
        "X-API-Key": "k",
        "host": "erp.example",
        "X-Customer": "{header.customer}",
        "content-TYPE": "a/b",
    }
    client = connect(headers=headers, token_header="X-AUTH", identity_header="IDEMPOTENCY-key")
    await client.post(Message("1", b"", headers={"JMSType": "x y", "x-customer": "z"}, values=FILE.values))
    await client.probe()
    await client.post_events(b"{}\n")

    post, probe, journal = door.requests
    lines = post.head.decode().split("\r\n")
    assert {"X-API-Key: k", "host: erp.example", "X-Customer: Acme Corp %C3%A9", "JMSType: x%20y"} <= set(
        lines
    )
    assert {"X-AUTH: Bearer rig-secret-token", "IDEMPOTENCY-key: 1", "content-TYPE: a/b"} <= set(lines)
    assert (post.headers["content-type"], post.headers["x-customer"]) == ("a/b", "Acme Corp %C3%A9")
    assert journal.headers["content-type"] == "application/x-ndjson"
    for request in (post, probe, journal):
        assert (request.headers["host"], "x-customer" in request.headers) == ("erp.example", request is post)


@pytest.mark.parametrize(
    ("expression", "body", "words"),
    [
        ("success", b'{"success": true}', None),
        ("success", b'\xef\xbb\xbf{"success": 1}', None),
        ("status == 'ok' && length(errors) == `0`", b'{"status": "ok", "errors": []}', None),
        ("success", json.dumps({"pad": "x" * 500_000, "success": True}).encode(), None),
        ("success", b'{"success": false, "why": "no total"}', "no total"),
        ("success", b'{"success": "false"}', "accept_if is false"),
        ("success", b'{"success": "FALSE"}', "accept_if is false"),
        ("items[*].ok", b'{"items": [{"ok": true}, {"ok": false}]}', "accept_if is false"),
        ("success", b'{"success": true, "to": "caf\xe9"}', "in UTF-8"),
        ("success", b'{"success": 0}', "accept_if is false"),
        ("success", b"[]", "accept_if is false"),
        ("success", b"", "accept_if needs JSON: no body"),
        ("success", b"<html>Log in</html>", "accept_if needs JSON"),
        ("success", b"\xff\xfe\xfd", "accept_if"),
        ("success", b"[" * 100_000, "accept_if"),
        ("length(errors) == `0`", b"{}", "accept_if does not fit"),
        ("success", json.dumps({"success": True, "pad": "x" * 2_000_000}).encode(), "over 1 MiB"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_accept_if_judges_a_2xx(door, connect, expression, body, words):
    door.answer(Reply(200, body))
    answer = await connect(accept_if=expression).post(FILE)
    assert (answer.outcome, answer.status) == (Outcome.REFUSED if words else Outcome.ACCEPTED, 200)
    assert (words or "") in answer.detail


async def test_accept_if_leaves_alone_what_it_cannot_or_need_not_judge(door, connect):
    client = connect(accept_if="success", outcomes={"accepted": [409]})
    door.answer(Reply(200, b'{"success": tr', {"Content-Length": "17"}, close=True), 409)

    assert [(await client.post(FILE)).outcome for _ in range(2)] == [Outcome.UNAVAILABLE, Outcome.ACCEPTED]
    assert (await client.post_events(b"{}\n")).outcome is (await client.probe()).outcome is Outcome.ACCEPTED


@pytest.mark.parametrize(
    ("body", "receipt"),
    [
        (b'{"data": {"id": "A-7\\n"}}', "A-7"),
        (b'{"data": {"id": 7}}', "7"),
        (b'{"data": {"id": "rig-secret-token"}}', "***"),
        (b'{"data": null}', None),
        (b"OK", None),
    ],
)
async def test_a_receipt_is_taken_from_the_reply_if_it_has_one(door, connect, body, receipt):
    door.answer(Reply(201, body))
    answer = await connect(receipt="data.id").post(FILE)
    assert (answer.outcome, answer.receipt) == (Outcome.ACCEPTED, receipt)


@pytest.mark.parametrize(
    ("body", "is_page"), [(b"<!DOCTYPE html><p>Log in", True), (b"OK", False), (b"", False)]
)
async def test_a_web_page_is_noticed(door, connect, body, is_page):
    door.answer(Reply(200, body, {"Content-Type": "text/html"}))
    assert (await connect().post(FILE)).is_page is is_page


@pytest.mark.parametrize(
    ("status", "error", "outcome"),
    [
        (400, "temporarily_unavailable", Outcome.UNAVAILABLE),
        (400, "server_error", Outcome.UNAVAILABLE),
        (407, "", Outcome.UNAVAILABLE),
        (400, "invalid_client", Outcome.STOP),
    ],
)
async def test_only_a_verdict_on_the_client_is_a_refused_credential(
    start_door, connect, status, error, outcome
):
    issuer = start_door()
    issuer.answer(Reply(status, json.dumps({"error": error}).encode()))
    oauth2 = {"token_url": issuer.url, "client_id": "billing", "client_secret": "hush"}
    assert (await connect(token=None, oauth2=oauth2).post(FILE)).outcome is outcome


async def test_a_value_stays_inside_its_string_where_the_template_is_json(door, connect):
    name = 'é","path":"evil\\'
    await connect(headers={"X-Arg": '{"path": "/in/{name}"}'}).post(Message("1", b"", filename=name))
    assert json.loads(door.posts[0].headers["x-arg"]) == {"path": f"/in/{name}"}


async def test_a_template_replaces_the_identity_in_its_header(door, connect):
    await connect(headers={"idempotency-key": "{name}"}).post(FILE)
    assert door.posts[0].identity == "a.csv"


async def test_a_secret_beside_a_placeholder_is_masked_in_an_echo(door, connect):
    door.answer(lambda post: Reply(400, f"{post.path} {post.headers['x-key']} hush-in-form".encode()))
    keys = {"headers": {"X-Key": "hush-in-header:{ext}"}, "multipart": "f", "form": {"key": "hush-in-form"}}
    answer = await connect(queue_path="/in?customer={ext}&sig=hush-in-query{ext}", **keys).post(FILE)
    assert answer.detail == "/in?customer=csv&sig=***csv ***csv ***"
