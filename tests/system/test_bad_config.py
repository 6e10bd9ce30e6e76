"""A wrong config gets the file, the key, the cause and the remedy. One as people save it works."""

import os

import pytest

from connectors.runtime.settings import load_settings
from gateway_client import Ceiling
from gateway_client.config import ConfigError
from rig.commands import doorstep

CONFIG = """\
[source]
type = "file"
path = "inbox"

[door]
url = "http://127.0.0.1:1"
flow = "orders"
flow_file = "orders.md"
token_file = "orders.token"
"""
FILES = {"billing.toml": CONFIG, "orders.md": "---\nmax_body_size: 1 KiB\n---\n", "orders.token": "hush-hush"}
TOKEN_FILE = 'token_file = "orders.token"'


@pytest.fixture
def config(tmp_path, inbox, monkeypatch):
    for name in list(os.environ):
        if name.startswith("DOORSTEP_") or name == "STATE_DIRECTORY":
            monkeypatch.delenv(name)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path / "billing.toml"


def complaint(config):
    with pytest.raises(ConfigError) as raised:
        load_settings(config)
    assert "hush" not in str(raised.value)
    return str(raised.value).splitlines()[0]


@pytest.mark.parametrize(
    ("right", "wrong", "key", "cause", "remedy"),
    [
        ("flow_file", "flowfile", "door.flowfile", "unknown key", 'Did you mean "flow_file"?'),
        ("[door]", "[dor]", "dor", "unknown key", 'Did you mean "door"?'),
        ("[door]", "in_flight = 4\n[door]", "source.in_flight", "unknown key", "belongs under [delivery]"),
        ('"inbox"', '"outbox"', "source.path", "No such file or directory", "Create or mount it"),
        ('"inbox"', '"orders.md"', "source.path", "Not a directory", "correct the path"),
        ('"file"', '"files"', "source.type", "'files'", "stomp"),
        ('type = "file"', "", "source.type", "is missing", "set type to one of"),
        ("http://", "", "door.url", "no http or https scheme", "https://host:port"),
        (':1"', ':port"', "door.url", "not a valid URL", "Check its host and port"),
        ("http://", "http://me:hush@", "door.url", "holds a login", "Move that"),
        (':1"', ':1?key=hush"', "door.url", "cannot have a query", "use endpoint"),
        ('flow = "orders"', "", "door.flow", "is missing", "Name the flow"),
        ('flow = "orders"', "flow = 7", "door.flow", "string", "in quotes"),
        ('flow = "orders"', 'endpoint = "http://127.0.0.1:1"', "door.endpoint", "in place of url", "Remove"),
        ('"orders.md"', '"flows/orders.md"', "door.flow_file", "No such file", "Correct the path"),
        ('"orders.token"', '"lost.token"', "door.token_file", "No such file", "Correct the path"),
        (TOKEN_FILE, f'{TOKEN_FILE}\ntoken = "hush"', "door.token", "together with token_file", "Remove one"),
        (TOKEN_FILE, 'token = "Bearer hush"', "door.token", "has a space", "Give the token alone"),
        (TOKEN_FILE, 'password = "hush"', "door.username", "is missing", "Basic needs both"),
        (TOKEN_FILE, 'timeout = "soon"', "door.timeout", "not a duration", '"500ms"'),
        (TOKEN_FILE, 'proxy = "me:hush@proxy:3128"', "door.proxy", "no http or https scheme", "Write it"),
        (TOKEN_FILE, 'identity_header = "My Id"', "door.identity_header", "a header's name", "Choose one"),
        (TOKEN_FILE, 'headers.X-Key = "hush\\nhush"', "door.headers.X-Key", "cannot travel", "one line"),
        (TOKEN_FILE, "outcomes.accepted = [302]", "door.outcomes.accepted", "a redirect never", "Point"),
        (TOKEN_FILE, 'tls.ca_file = "orders.md"', "door.tls.ca_file", "cannot load", "PEM certificate"),
        (
            TOKEN_FILE,
            "[delivery]\nin_flight = 0",
            "delivery.in_flight",
            "greater than or equal to 1",
            "Correct",
        ),
    ],
)
def test_a_wrong_setting_is_named_with_its_file_cause_and_remedy(config, right, wrong, key, cause, remedy):
    config.write_text(CONFIG.replace(right, wrong))

    line = complaint(config)

    assert line.startswith(f"{config}: {key}: ")
    assert remedy in line.partition(cause)[2]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("billing.toml", "[door]\ntoken = “hush”", ["not valid TOML", "line 2", "straight quotes"]),
        ("orders.md", "# Orders\nmax_body_size: 1", ["door.flow_file", "no readable frontmatter", '"---"']),
        ("orders.md", "---\nmax_body_size: 1\n", ["door.flow_file", "no readable frontmatter", '"---"']),
        ("orders.md", "---\nmax_body_size:1\n---\n", ["door.flow_file", "no readable frontmatter"]),
        ("orders.md", "---\na: 1\n\tb: 2\n---\n", ["door.flow_file", "not valid YAML", "line 3", "spaces"]),
        ("orders.md", "---\nmax_body_size: 1,5 MB\n---\n", ["door.flow_file", "not a size", '"1.5 MB"']),
        ("orders.token", "\n", ["door.token_file", "is empty", "Put the secret in it"]),
        ("orders.token", "# billing\nhush", ["door.token_file", "several lines", "Leave only the secret"]),
    ],
)
def test_a_file_that_cannot_be_understood_is_named_with_the_cause(config, name, text, words):
    (file := config.with_name(name)).write_text(text)

    line = complaint(config)

    assert [word for word in (str(file), *words) if word not in line] == []


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_a_file_saved_as_utf16_is_refused_with_the_remedy(config, name, encoding):
    (file := config.with_name(name)).write_text(FILES[name], encoding)

    line = complaint(config)

    assert str(file) in line
    assert "UTF-8" in line


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: f"\ufeff{text}",
        lambda text: f"{text}\n".replace("\n", "\r\n"),
        lambda text: f"\n{text}\n\n",
        lambda text: f"{text.rstrip()}",
        lambda text: f"{text}\n".replace("\n", " \n"),
    ],
    ids=["byte-order mark", "CRLF", "blank lines", "no last newline", "trailing spaces"],
)
def test_files_as_people_save_them_read_like_clean_ones(config, saved):
    clean = load_settings(config).model_dump()
    for name, text in FILES.items():
        config.with_name(name).write_bytes(saved(text).encode())

    settings = load_settings(config)

    assert settings.model_dump() == clean
    assert (settings.door.secret("token"), Ceiling(settings.door.flow_file).bytes) == ("hush-hush", 1024)


@pytest.mark.parametrize("command", [["doorstep-file"], ["doorstep", "check"]], ids=" ".join)
def test_a_command_exits_78_with_a_line_for_each_mistake_and_no_traceback(config, command):
    config.write_text(CONFIG.replace("http://", "").replace("inbox", "outbox"))

    result = doorstep(*command[1:], config, program=command[0])

    first, second = result.stderr.splitlines()
    assert result.returncode == 78
    assert f"{config}: source.path: " in first
    assert f"{config}: door.url: " in second


def test_a_missing_config_is_named(config):
    assert complaint(config.with_name("lost.toml")).startswith(f"cannot read {config.with_name('lost.toml')}")


def test_a_token_from_the_environment_displaces_the_token_file(config, monkeypatch):
    config.with_name("orders.token").unlink()
    monkeypatch.setenv("DOORSTEP_DOOR__TOKEN", "from-outside")
    monkeypatch.setenv("DOORSTEP_DELIVERY__IN_FLIGHT", "8")

    settings = load_settings(config)

    assert (settings.door.secret("token"), settings.door.flow) == ("from-outside", "orders")
    assert settings.delivery.in_flight == 8


@pytest.mark.parametrize(
    ("value", "brokers"), [("a:1", ["a:1"]), ('["a:1", "b:2"]', ["a:1", "b:2"])], ids=["one", "JSON"]
)
def test_the_environment_replaces_the_brokers(config, monkeypatch, value, brokers):
    config.write_text(
        CONFIG.replace('"file"\npath = "inbox"', '"stomp"\nbrokers = ["c:3"]\nqueue = "/queue/q"')
    )
    monkeypatch.setenv("DOORSTEP_SOURCE__BROKERS", value)

    assert list(map(str, load_settings(config).source.brokers)) == brokers


@pytest.mark.parametrize(
    ("variable", "words"),
    [
        ("DOORSTEP_DOOR__URL", "door.url: has no http or https scheme"),
        ("DOORSTEP_DOOR__TOKN", 'Did you mean "token"?'),
        ("DOORSTEP_DOOR_TOKEN", "Write DOORSTEP_DOOR__TOKEN"),
    ],
)
def test_a_mistake_in_the_environment_names_its_variable(config, monkeypatch, variable, words):
    monkeypatch.setenv(variable, "hush")

    line = complaint(config)

    assert line.startswith(f"${variable}: ")
    assert words in line


def test_the_state_directory_is_the_setting_then_systemds_then_the_users(config, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    assert load_settings(config).state_path == tmp_path / "home/doorstep/billing"

    monkeypatch.setenv("STATE_DIRECTORY", f"{tmp_path}/unit:{tmp_path}/other")
    assert load_settings(config).state_path == tmp_path / "unit"

    config.write_text(f'state_dir = "state"\n{CONFIG}')
    assert load_settings(config).state_path == tmp_path / "state"
