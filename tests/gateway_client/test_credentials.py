"""Tokens, Basic and OAuth2: what is presented, when it is renewed, and that none of it is shown."""

import asyncio
import itertools
import json
from base64 import b64decode
from urllib.parse import parse_qs, quote

import pytest

from gateway_client import Message, Outcome
from rig.scripted_door import Gate, Reply

pytestmark = pytest.mark.anyio

MESSAGE = Message("order-17", b"{}")


def presented(door):
    return [post.headers.get("authorization") for post in door.posts]


def admitting(*credentials):
    return lambda request: 202 if request.headers["authorization"] in credentials else 401


def grant(token, **more):
    return Reply(200, json.dumps({"access_token": token, "token_type": "Bearer", **more}).encode())


@pytest.fixture
def issuer(start_door):
    """A token endpoint that issues token-1, token-2 and so on."""
    issuer, numbers = start_door(), itertools.count(1)
    issuer.answer(lambda _: grant(f"token-{next(numbers)}", expires_in=3600))
    return issuer


@pytest.fixture
def connect_oauth2(connect, issuer):
    client = {"token_url": f"{issuer.url}/token", "client_id": "billing", "client_secret": "client s&cret"}
    return lambda **overrides: connect(token=None, oauth2=client | overrides)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"token": "k3y", "token_header": "X-Api-Key", "token_prefix": ""}, {"x-api-key": "k3y"}),
        ({"token": "k3y", "token_prefix": "Splunk"}, {"authorization": "Splunk k3y"}),
        ({"token": "k3y", "token_prefix": "Token token="}, {"authorization": "Token token=k3y"}),
        (
            {"token": None, "username": "zoë", "password": "a:b c"},
            {"authorization": "Basic em/DqzphOmIgYw=="},
        ),
        ({"token": None}, {}),
    ],
)
async def test_the_credential_travels_in_its_header_alone(door, connect, settings, expected):
    await connect(**settings).post(MESSAGE)

    headers = door.posts[0].headers
    assert {name: headers[name] for name in ("authorization", "x-api-key") if name in headers} == expected


async def test_a_rotated_token_file_is_tried_once_and_then_kept(door, connect, tmp_path):
    file = tmp_path / "token"
    file.write_text("old\n")
    client = connect(token=None, token_file=file)
    file.write_bytes(b"\xef\xbb\xbfnew\r\n")
    door.answer(admitting("Bearer new"))

    answers = [await client.post(MESSAGE), await client.post(MESSAGE)]

    assert [answer.outcome for answer in answers] == [Outcome.ACCEPTED] * 2
    assert presented(door) == ["Bearer old", "Bearer new", "Bearer new"]


async def test_every_lane_gets_the_rotated_token(door, connect, tmp_path):
    file = tmp_path / "token"
    file.write_text("old")
    client = connect(token=None, token_file=file)
    file.write_text("new")
    door.answer(admitting("Bearer new"))

    answers = await asyncio.gather(*(client.post(MESSAGE) for _ in range(8)))

    assert {answer.outcome for answer in answers} == {Outcome.ACCEPTED}


@pytest.mark.parametrize(("now", "requests"), [("old", 1), ("", 1), ("nëw", 1), ("also-wrong", 2)])
async def test_a_refused_token_file_stops_with_the_setting_and_the_door(
    door, connect, tmp_path, now, requests
):
    file = tmp_path / "token"
    file.write_text("old")
    client = connect(token=None, token_file=file)
    file.write_text(now)
    door.answer(Reply(401, b"expired"))

    answer = await client.post(MESSAGE)

    assert (answer.outcome, len(door.posts)) == (Outcome.STOP, requests)
    assert client.explain_stop(answer) == (
        f"The credential for {door.url}/queues/orders was refused (401 expired). "
        f"Put a valid token with the right to post there in door.token_file ({file})."
    )


async def test_oauth2_lanes_share_one_token_request(door, issuer, connect_oauth2):
    client = connect_oauth2(scopes=["queue", "journal"], params={"audience": "door"})

    await asyncio.gather(*(client.post(MESSAGE) for _ in range(16)))

    [asked] = issuer.requests
    assert b64decode(asked.headers["authorization"].removeprefix("Basic ")) == b"billing:client+s%26cret"
    assert parse_qs(asked.body.decode()) == {
        "grant_type": ["client_credentials"],
        "scope": ["queue journal"],
        "audience": ["door"],
    }
    assert presented(door) == ["Bearer token-1"] * 16


async def test_oauth2_can_send_the_client_in_the_form(issuer, connect_oauth2):
    await connect_oauth2(client_auth="body").post(MESSAGE)

    [asked] = issuer.requests
    form = parse_qs(asked.body.decode())
    assert (form["client_id"], form["client_secret"]) == (["billing"], ["client s&cret"])
    assert "authorization" not in asked.headers


async def test_oauth2_lanes_share_one_renewal(door, issuer, connect_oauth2):
    client = connect_oauth2()
    door.answer(admitting("Bearer token-2"))

    answers = await asyncio.gather(*(client.post(MESSAGE) for _ in range(16)))

    assert {answer.outcome for answer in answers} == {Outcome.ACCEPTED}
    assert len(issuer.requests) == 2


async def test_oauth2_renews_once_and_then_stops(door, connect_oauth2):
    door.answer(401)

    assert (await connect_oauth2().post(MESSAGE)).outcome is Outcome.STOP
    assert presented(door) == ["Bearer token-1", "Bearer token-2"]


async def test_oauth2_replaces_an_expired_token_before_it_is_refused(door, issuer, connect_oauth2):
    issuer.answer(grant("brief", expires_in=1e-9), grant("lasting", expires_in="3600"))
    client = connect_oauth2()
    for _ in range(3):
        await client.post(MESSAGE)

    assert presented(door) == ["Bearer brief", "Bearer lasting", "Bearer lasting"]


async def test_a_cancelled_lane_leaves_the_token_request_to_the_others(issuer, connect_oauth2, eventually):
    issuer.answer(gate := Gate())
    client = connect_oauth2()
    first, second = (asyncio.create_task(client.post(MESSAGE)) for _ in range(2))
    await eventually(lambda: issuer.requests)

    first.cancel()
    gate.release(grant("shared"))

    assert (await second).outcome is Outcome.ACCEPTED
    assert len(issuer.requests) == 1


@pytest.mark.parametrize("status", [400, 401])
async def test_a_refused_oauth2_client_stops_before_any_post(door, issuer, connect_oauth2, status):
    issuer.answer(Reply(status, b"invalid_client: client s&cret"))
    client = connect_oauth2()

    answer = await client.post(MESSAGE)

    assert (answer.outcome, door.requests) == (Outcome.STOP, [])
    line = client.explain_stop(answer)
    assert f"{issuer.url}/token answered {status} invalid_client: ***" in line
    assert "door.oauth2.client_secret" in line


async def test_a_token_endpoint_in_trouble_is_an_outage_that_passes(door, issuer, connect_oauth2):
    client = connect_oauth2()
    issuer.stop()
    down = await client.post(MESSAGE)
    issuer.start().answer(Reply(503, headers={"Retry-After": "9"}), Reply(200, b"<html>"), grant("at-last"))
    busy, garbled, well = [await client.post(MESSAGE) for _ in range(3)]

    for answer in (down, busy, garbled):
        assert answer.outcome is Outcome.UNAVAILABLE
        assert f"the token endpoint {issuer.url}/token" in answer.detail
    assert busy.retry_after == 9
    assert (well.outcome, presented(door)) == (Outcome.ACCEPTED, ["Bearer at-last"])


SECRET = 'hush/hush+"hush"=='


@pytest.mark.parametrize(
    "spelling",
    [str, lambda text: quote(text, safe=""), json.dumps, lambda text: json.dumps(text).replace("/", "\\/")],
    ids=["plain", "percent-encoded", "json", "json with escaped slashes"],
)
async def test_a_secret_that_the_door_echoes_is_masked(door, connect, spelling):
    door.answer(Reply(401, f"unknown key {spelling(SECRET)}".encode()))
    endpoint = f"{door.url}/hook?key={quote(SECRET, safe='')}"
    for settings in (
        {"token": SECRET},
        {"token": None, "username": "billing", "password": SECRET},
        {"headers": {"X-Key": SECRET}},
        {"token": None, "headers": {"Authorization": f"Token {SECRET}"}},
        {"url": None, "flow": None, "endpoint": endpoint},
    ):
        client = connect(**settings)
        answer = await client.post(MESSAGE)

        assert answer.detail.replace('"', "") == "unknown key ***", settings
        assert "hush" not in f"{client.explain_stop(answer)} {client.address} {client.settings!r}"


async def test_an_echo_of_the_whole_request_shows_no_credential(door, connect, connect_oauth2):
    door.answer(lambda request: Reply(422, request.headers["authorization"].encode()))

    assert (await connect_oauth2().post(MESSAGE)).detail == "Bearer ***"
    assert (await connect(token=None, username="a", password="pass").post(MESSAGE)).detail == "Basic ***"


async def test_a_connection_error_does_not_show_the_endpoints_query(door, connect):
    door.stop()

    answer = await connect(url=None, flow=None, endpoint=f"{door.url}/hook?key=hush").post(MESSAGE)

    assert answer.outcome is Outcome.UNAVAILABLE
    assert "hush" not in answer.detail
