"""`extends` and `[vars]`."""

import pytest

from connectors.operate import fleet
from connectors.runtime.settings import load_settings, locate
from gateway_client.config import ConfigError

BASE = """
state_dir = "../states/${partner}"
[source]
type = "file"
path = "../in/${partner}"
include = ["*.xml", "*.edi"]
[door]
endpoint = "https://erp.example/${partner}/{name}"
token_file = "door.token"
headers.X-Partner = "${partner}"
headers.X-Sender = "doorstep"
"""
ACME = 'extends = "common/base.toml"\n[vars]\npartner = "acme"\n'


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    write("in/acme/.keep", "")
    write("common/door.token", "shared-token")
    write("common/base.toml", BASE)
    return write


def test_tables_merge_variables_fill_and_a_path_starts_at_the_file_that_has_it(write, tmp_path):
    own = '[source]\ninclude = "*.csv"\n[door]\nheaders.X-Sender = "me"\n[extract]\ndir = "extracts"'
    settings = load_settings(config := write("acme.toml", ACME + own))

    assert (settings.name, settings.source.include) == ("acme", ["*.csv"])
    assert (settings.source.path, settings.extract.dir) == (tmp_path / "in/acme", tmp_path / "extracts")
    assert (settings.door.endpoint, settings.door.secret("token")) == (
        "https://erp.example/acme/{name}",
        "shared-token",
    )
    assert {k: v.get_secret_value() for k, v in settings.door.headers.items()} == {
        "X-Partner": "acme",
        "X-Sender": "me",
    }
    assert locate(config).state_path == settings.state_path == tmp_path / "states/acme"
    assert list(settings.likely_mistakes()) == []


def test_a_later_file_wins_and_a_base_can_extend_another(write):
    write("common/slow.toml", 'extends = "base.toml"\ndoor.timeout = 90\ndoor.method = "PUT"')
    write("common/slower.toml", "door.timeout = 120")
    text = ACME.replace('"common/base.toml"', '["common/slow.toml", "common/slower.toml"]')
    door = load_settings(write("acme.toml", text)).door
    assert (door.timeout, door.method, door.secret("token")) == (120, "PUT", "shared-token")


def test_a_secret_displaces_the_shared_one_and_is_never_expanded(write):
    settings = load_settings(write("acme.toml", ACME + '[door]\ntoken = "a${partner}b${hush}"'))
    assert settings.door.secret("token") == "a${partner}b${hush}"
    assert [cause for cause, _ in settings.likely_mistakes()] == ["door.token: a secret is never expanded"]


def test_a_variable_fills_the_url_of_the_door(write):
    text = 'vars.host = "erp.example"\nsource = {type = "file", path = "in"}\n'
    settings = load_settings(write("acme.toml", text + 'door = {url = "https://${host}", flow = "orders"}'))
    assert settings.door.url == "https://erp.example"


def test_an_unknown_variable_stays_and_is_reported(write):
    settings = load_settings(write("acme.toml", ACME + '[source]\ncontent_type = "text/plain; v=${versoin}"'))
    assert settings.source.content_type.endswith("${versoin}")
    assert "source.content_type: ${versoin} names no variable" in next(settings.likely_mistakes())[0]


def test_a_variable_stays_text_and_the_environment_overrides_it(write, monkeypatch):
    monkeypatch.setenv("DOORSTEP_VARS__NOTE", '\\1 "${partner}" = x')
    text = ACME + 'note = "unused"\n[door]\nheaders.X-Note = "${note}"'
    assert (
        load_settings(write("acme.toml", text)).door.headers["X-Note"].get_secret_value()
        == '\\1 "${partner}" = x'
    )


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"acme.toml": 'extends = "acme.toml"'}, "acme.toml: extends: goes in a circle"),
        ({"common/base.toml": 'extends = "../acme.toml"'}, "base.toml: extends: goes in a circle"),
        ({"acme.toml": 'extends = "lost.toml"'}, "acme.toml: extends: cannot read"),
        ({"acme.toml": 'extends = "common"'}, "common is not a file"),
        ({"acme.toml": "extends = 3"}, "acme.toml: extends: should be a path"),
        ({"acme.toml": '[vars]\nextends = "common/base.toml"'}, "It belongs at the top"),
        ({"acme.toml": ACME + "on = true"}, "acme.toml: vars.on: should be text"),
        ({"common/base.toml": "source.type = 'FILE'"}, "common/base.toml: source.type: no source"),
        ({"common/base.toml": "[door"}, "base.toml: not valid TOML"),
        ({"common/base.toml": BASE + "timeout = 'soon'"}, "common/base.toml: door.timeout: "),
        ({"acme.toml": ACME + "[door]\ntimeout = 'soon'"}, "acme.toml: door.timeout: "),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(write, files, words):
    config = write("acme.toml", ACME)
    for name, text in files.items():
        write(name, text)
    with pytest.raises(ConfigError) as refusal:
        load_settings(config)
    assert words in str(refusal.value)


def test_a_shared_file_among_the_configs_is_no_connector_unless_it_has_a_source(write, tmp_path):
    write("door.toml", "door.timeout = 90")
    acme = write("acme.toml", ACME.replace('"common/base.toml"', '["common/base.toml", "door.toml"]'))
    twin = write("twin.toml", 'extends = "acme.toml"')
    assert fleet.connectors_in([tmp_path]) == [acme, twin]
