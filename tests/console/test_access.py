"""Who gets in, and what every answer carries."""

import socket
import stat

import pytest

from rig.commands import doorstep
from rig.console import Console


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    outer = tmp_path_factory.mktemp("console")
    (outer / "outside.toml").write_text('[source]\ntype = "file"\npath = "."\n')
    with Console(outer / "configs", arguments=["--host", "doorstep.example"]) as console:
        yield console


def test_the_token_is_private_and_reaches_no_log(console):
    assert stat.S_IMODE(console.token_file.stat().st_mode) == 0o600
    assert str(console.token_file) in console.log
    assert console.token not in console.log
    assert "code=" not in console.log


@pytest.mark.parametrize("token", ["", "wrong", "é" * 43])
def test_a_wrong_token_opens_nothing(console, token):
    with console.client(Origin=console.url) as client:
        signing_in = client.post("/", data={"token": token})
        asking = client.get("/api/status", headers={b"Authorization": f"Bearer {token}".strip().encode()})
    assert (signing_in.status_code, asking.status_code) == (401, 401)
    assert "set-cookie" not in signing_in.headers


def test_the_pages_take_both_their_path_and_the_cookie_until_signing_out(console):
    with console.signed_in() as client, console.client() as stranger:
        [cookie] = client.cookies.jar
        header = {"Cookie": f"{cookie.name}={cookie.value}"}
        assert cookie.path == client.base_url.path != "/"
        assert cookie.has_nonstandard_attr("HttpOnly")
        assert cookie.get_nonstandard_attr("SameSite") == "strict"
        assert stranger.get(cookie.path, headers=header).status_code == 200

        assert stranger.get(cookie.path).headers["location"] == "/"
        assert stranger.get("/api/status", headers=header).status_code == 401
        for path in ("/", "/add", "/static/missing"):
            answer = stranger.get(path, headers=header)
            assert cookie.path.strip("/") not in f"{answer.headers}{answer.text}"

        client.post("/sign-out")
        assert stranger.get(cookie.path, headers=header).headers["location"] == "/"


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("[::1]:1", 200), ("Doorstep.example", 200), ("other.example", 421), ("[", 421)],
)
def test_it_answers_only_to_its_own_names(console, host, status):
    with console.api() as api:
        assert api.get("/status", headers={"Host": host}).status_code == status


@pytest.mark.parametrize("origin", [None, "null", "http://127.0.0.1:1", "https://other.example"])
def test_a_form_from_elsewhere_is_refused(console, origin):
    with console.signed_in() as client:
        del client.headers["Origin"]
        headers = {"Origin": origin} if origin else {}
        assert client.post("/add", data={"type": "file", "name": "a"}, headers=headers).status_code == 403


@pytest.mark.parametrize("path", ["/", "/api/status", "/static/live.js", "/nowhere"])
def test_every_answer_has_the_content_policy(console, path):
    with console.client() as client:
        headers = client.get(path).headers
    assert "default-src 'none'" in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]
    assert (headers["x-content-type-options"], headers["cache-control"]) == ("nosniff", "no-store")


@pytest.mark.parametrize("name", ["..%2Foutside", "%2E%2E%2Foutside.toml", "%00", ".console-token"])
def test_a_name_cannot_leave_the_folder(console, name):
    with console.signed_in() as client, console.api() as api:
        assert client.get(f"/connectors/{name}/settings").status_code == 404
        assert api.get(f"/connectors/{name}/status").status_code == 404


def test_an_oversize_request_is_refused(console):
    with console.api() as api:
        answer = api.post("/types/file/check", content=b" " * (1024 * 1024 + 1))
    assert (answer.status_code, answer.json()) == (413, {"error": "The request is over 1024 KiB. Send less."})


def test_it_says_why_it_cannot_start(tmp_path):
    (token := tmp_path / "token").write_text("short")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for folder, port, words in [
            (tmp_path / "missing", 0, "is not a folder"),
            (tmp_path, taken.getsockname()[1], "--listen"),
            (tmp_path, 0, "24 or more"),
        ]:
            result = doorstep("console", folder, "--listen", f"127.0.0.1:{port}", "--token-file", token)
            assert (result.returncode, words in result.stderr) == (78, True), result.stderr
