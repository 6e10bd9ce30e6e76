import base64
import itertools
import json
import re

import pytest

from rig.scripted_door import Reply


@pytest.fixture
def api(start_door, certificates):
    return start_door(tls=certificates, require_client_cert=False)


@pytest.fixture
def login(start_door, certificates):
    """A token endpoint that issues hush-token-1, hush-token-2 and so on."""
    login, numbers = start_door(tls=certificates, require_client_cert=False), itertools.count(1)

    def issue(request):
        if request.headers["authorization"] != f"Basic {base64.b64encode(b'doorstep:hush-client').decode()}":
            return Reply(401, b'{"error": "invalid_client"}')
        token = {"access_token": f"hush-token-{next(numbers)}", "token_type": "Bearer", "expires_in": 3600}
        return Reply(200, json.dumps(token).encode())

    login.answer(issue)
    return login


@pytest.fixture
def recipe(follow, inbox, api, login, tinyproxy, certificates):
    for name in "abc":
        inbox.put(f"{name}.txt", name.encode())
    urls = {"https://api.example.com": api.url, "https://login.example.com": login.url}
    files = {"proxy.url": tinyproxy.url, "client.secret": "hush-client"}
    files["company-ca.pem"] = certificates.ca_file.read_text()
    return follow("proxy-and-oauth2", {"/srv/outbox": inbox.path, **urls}, files)


def test_check_fetches_a_token_and_probes_through_the_proxy(recipe, api, login, tinyproxy):
    recipe.run("doorstep check outbox.toml")

    assert (len(api.probes), api.posts) == (1, [])
    assert login.bodies == [b"grant_type=client_credentials&scope=documents.write"]
    assert set(re.findall(r"Request \(.*?\): (\w+ \S+)", tinyproxy.log)) == {
        f"CONNECT {api.address}",
        f"CONNECT {login.address}",
    }


@pytest.mark.slow
def test_files_wait_for_the_proxy_and_share_a_token_until_the_api_refuses_it(recipe, inbox, api, tinyproxy):
    api.answer(202, 202, 401, 202)
    tinyproxy.kill()
    recipe.start().wait_for_state("door unavailable")
    assert (len(inbox.names()), api.requests) == (3, [])

    tinyproxy.start()

    inbox.wait_for_names()
    assert [(post.body, post.headers["authorization"]) for post in api.accepted] == [
        (b"a", "Bearer hush-token-1"),
        (b"b", "Bearer hush-token-1"),
        (b"c", "Bearer hush-token-2"),
    ]
    assert "hush" not in recipe.log


def test_a_refused_secret_stops_the_daemon_and_the_files_stay(recipe, inbox, api):
    (recipe.folder / "client.secret").write_text("a-former-secret")

    assert recipe.start().wait() == 77
    assert (len(inbox.names()), api.requests) == (3, [])


def test_a_refused_proxy_login_fails_the_check_and_is_an_outage_to_the_daemon(recipe, tinyproxy):
    (recipe.folder / "proxy.url").write_text(f"http://billing:a-former-password@{tinyproxy.address}")

    assert "proxy" in recipe.run("doorstep check outbox.toml", exit_code=77)
    recipe.start().wait_for_state("door unavailable")
