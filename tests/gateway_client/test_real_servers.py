"""nginx and tinyproxy, and certificates as `openssl` makes them."""

import os
import subprocess

import pytest

from gateway_client import Message, Outcome

pytestmark = pytest.mark.anyio

STORES = "dav_methods PUT; create_full_put_path on; client_max_body_size 40m;"
MESSAGE = Message("order-17", b"{}", filename="a.json")
LARGE = Message("scan-3", os.urandom(30_000_000), filename="scan.bin")


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A self-signed server certificate, and a client's of X.509 version 1, which that one has signed."""
    folder = tmp_path_factory.mktemp("openssl")
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    names = "subjectAltName=IP:127.0.0.1"
    for command in (
        f"req -x509 {key} -keyout server.key -out server.pem -subj /CN=door -addext {names}",
        f"req -new {key} -keyout client.key -out client.csr -subj /CN=client",
        "x509 -req -in client.csr -CA server.pem -CAkey server.key -out client.pem",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def secure_nginx(start_nginx, pem):
    tls = f"ssl_certificate {pem}/server.pem; ssl_certificate_key {pem}/server.key;"
    return start_nginx(
        f"{STORES} {tls} ssl_client_certificate {pem}/server.pem; ssl_verify_client on;", tls=True
    )


@pytest.fixture
def tls(pem):
    return {"ca_file": pem / "server.pem", "cert_file": pem / "client.pem", "key_file": pem / "client.key"}


@pytest.fixture(params=["direct", "through a proxy"])
def route(request):
    return {} if request.param == "direct" else {"proxy": request.getfixturevalue("tinyproxy").url}


@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
async def test_files_are_put_under_their_own_names(request, start_nginx, connect, route, tls, secure):
    nginx = request.getfixturevalue("secure_nginx") if secure else start_nginx(STORES)
    client = connect(endpoint=f"{nginx.url}/in/{{name}}", method="PUT", tls=tls, **route)
    messages = [MESSAGE, LARGE, Message("3", b"", filename="Büro #1?&%2e.txt")]

    answers = [await client.post(message) for message in messages]

    assert [answer.status for answer in answers] == [201] * 3
    assert {file.name: file.read_bytes() for file in (nginx.root / "in").iterdir()} == {
        message.filename: message.body for message in messages
    }


async def test_a_value_cannot_climb_on_a_server_that_decodes_before_it_resolves(start_nginx, connect):
    nginx = start_nginx(STORES)
    client = connect(endpoint=f"{nginx.url}/in/{{header.to}}/{{name}}", method="PUT")

    for value in ("..", "a/../..", "../out", "%2e%2e", "..%2f", "a/b"):
        await client.post(Message("1", b"x", filename="f", headers={"to": value}))

    stored = sorted(str(file.relative_to(nginx.root)) for file in nginx.root.rglob("f"))
    assert stored == ["in/%2e%2e/f", "in/..%2f/f", "in/a/b/f"]


async def test_a_body_over_the_servers_limit_is_too_large(start_nginx, connect):
    nginx = start_nginx("dav_methods PUT; client_max_body_size 1m;")

    answer = await connect(endpoint=f"{nginx.url}/{{name}}", method="PUT").post(LARGE)

    assert answer.outcome is Outcome.TOO_LARGE


async def test_an_early_acceptance_counts_if_the_server_then_takes_the_body(start_nginx, connect):
    nginx = start_nginx("client_max_body_size 40m; location / { return 202; }")
    client = connect(endpoint=nginx.url)

    assert [str(await client.post(message)) for message in (LARGE, MESSAGE, LARGE)] == ["202"] * 3


async def test_trouble_with_tls_is_never_the_messages_fault(secure_nginx, connect, tls):
    for settings, remedy in [
        ({"endpoint": secure_nginx.url}, "Set door.tls.ca_file"),
        ({"endpoint": secure_nginx.url, "tls": {"ca_file": tls["ca_file"]}}, "door.tls.cert_file"),
        ({"endpoint": secure_nginx.url.replace("https", "http")}, "Use an https URL"),
        ({"endpoint": secure_nginx.url.replace("127.0.0.1", "localhost"), "tls": tls}, "Use a host name"),
    ]:
        answer = await connect(**settings).post(MESSAGE)
        assert (answer.outcome, remedy in answer.remedy) == (Outcome.UNAVAILABLE, True), answer


async def test_a_proxy_that_wants_another_login_is_named(secure_nginx, door, tinyproxy, connect, tls):
    plain = await connect(proxy=f"http://{tinyproxy.address}").post(MESSAGE)
    wrong = f"http://billing:wrong@{tinyproxy.address}"
    tunnelled = await connect(endpoint=secure_nginx.url, tls=tls, proxy=wrong).post(MESSAGE)

    for answer in (plain, tunnelled):
        assert (answer.outcome, answer.status, "door.proxy" in answer.remedy) == (
            Outcome.UNAVAILABLE,
            407,
            True,
        )
    assert not door.requests
