"""The way to the door: TLS and proxies."""

from base64 import b64encode

import pytest

from gateway_client import Message, Outcome
from rig.certificates import Certificates
from rig.scripted_door import Reply

pytestmark = pytest.mark.anyio

MESSAGE = Message("order-17", b"{}")


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    """Another CA, whose server has another name."""
    return Certificates(tmp_path_factory.mktemp("stranger"), server_names=("elsewhere.test",))


@pytest.fixture
def secure_door(start_door, certificates):
    return start_door(tls=certificates, require_client_cert=False)


def joined(target, *files):
    target.write_bytes(b"".join(file.read_bytes() for file in files))
    return target


async def unavailable_because(client):
    answer = await client.post(MESSAGE)
    assert (answer.outcome, answer.status) == (Outcome.UNAVAILABLE, None)
    return answer.detail.lower()


async def test_a_private_ca_is_trusted_alone_or_anywhere_in_a_bundle(
    secure_door, connect, certificates, stranger, tmp_path
):
    ours, theirs = certificates.ca_file, stranger.ca_file
    for bundle in ([ours], [ours, theirs], [theirs, ours]):
        client = connect(secure_door, tls={"ca_file": joined(tmp_path / "bundle.pem", *bundle)})
        assert str(await client.post(MESSAGE)) == "202"


async def test_a_private_ca_is_trusted_beside_the_systems(
    secure_door, connect, certificates, stranger, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.ca_file))

    assert str(await connect(secure_door, tls={"ca_file": stranger.ca_file}).post(MESSAGE)) == "202"


async def test_a_client_certificate_is_presented_from_two_files_or_one(
    start_door, connect, certificates, tmp_path
):
    door = start_door(tls=certificates)
    both = joined(tmp_path / "both.pem", certificates.client_key_file, certificates.client_cert_file)

    for tls in (certificates.settings(), {"ca_file": certificates.ca_file, "cert_file": both}):
        assert str(await connect(door, tls=tls).post(MESSAGE)) == "202"


async def test_an_unknown_ca_is_named_as_the_cause(secure_door, connect):
    cause = await unavailable_because(connect(secure_door, tls={}))

    assert "certificate: unknownissuer" in cause or "certificate verify failed" in cause
    assert not secure_door.requests


async def test_a_certificate_for_another_host_is_named_as_the_cause(start_door, connect, stranger):
    door = start_door(tls=stranger)

    assert "not valid for" in await unavailable_because(connect(door))
    assert not door.requests


async def test_a_door_that_wants_a_client_certificate_gets_nothing_without_one(
    start_door, connect, certificates
):
    door = start_door(tls=certificates)

    assert await unavailable_because(connect(door, tls={"ca_file": certificates.ca_file}))
    assert not door.requests


async def test_proxy_variables_are_ignored(door, secure_door, start_door, connect, monkeypatch):
    proxy = start_door()
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        for spelling in (name, name.upper()):
            monkeypatch.setenv(spelling, "" if name == "no_proxy" else proxy.url)

    for server in (door, secure_door):
        await connect(server).post(MESSAGE)

    assert (len(door.accepted), len(secure_door.accepted), proxy.connections) == (1, 1, 0)


async def test_the_proxy_setting_is_used_whatever_no_proxy_says(door, start_door, connect, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    proxy = start_door()
    proxy.answer(lambda request: Reply(407, request.headers["proxy-authorization"].encode() + b" p@ssword"))

    answer = await connect(proxy=f"http://billing:p%40ssword@{proxy.address}").post(MESSAGE)

    [request] = proxy.requests
    assert (request.path, door.connections) == (f"{door.url}/queues/orders", 0)
    assert request.headers["proxy-authorization"] == f"Basic {b64encode(b'billing:p@ssword').decode()}"
    assert answer.detail == "Basic *** ***"


async def test_https_asks_the_proxy_for_a_tunnel_and_shows_it_no_credential(secure_door, start_door, connect):
    proxy = start_door()
    proxy.answer(403)

    assert await unavailable_because(connect(secure_door, proxy=proxy.url))

    [request] = proxy.requests
    assert (request.method, request.path) == ("CONNECT", secure_door.address)
    assert b"rig-secret-token" not in request.head
