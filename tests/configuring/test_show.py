"""`doorstep config show`."""

import json
import re

import pytest

from rig.commands import doorstep

FILE = """
[source]
type = "file"
path = "inbox"
include = ["order-?.xml"]
content_type = { "*.edi" = "application/edifact" }
poll_interval = 1
[door]
url = "http://door"
flow = "orders"
token_file = "orders.token"
headers = { X-Tenant = "acme" }
"""
FULL_OF_SECRETS = """
[source]
type = "stomp"
brokers = ["broker:61613"]
queue = "/queue/orders?key=hush"
login = "billing"
passcode = "hush"
subscribe_headers = { authorization = "hush" }
[door]
endpoint = "https://erp.example/in?key=hush#hush"
journal_path = "journal?hush"
headers = { X-Key = "hush" }
proxy = "http://me:hush@proxy:3128"
[door.oauth2]
token_url = "https://login.example/token?code=hush"
client_id = "billing"
client_secret = "hush"
params = { client_assertion = "hush" }
"""


def by_key(printed):
    return {row["key"]: (row["value"], row["variable"] or row["origin"]) for row in json.loads(printed)}


def test_each_setting_has_its_value_and_origin(run, here):
    (here / "orders.toml").write_text(FILE)
    env = {
        "DOORSTEP_DOOR__FLOW": "returns",
        "DOORSTEP_DOOR__TOKEN": "hush",
        "DOORSTEP_DOOR__HEADERS__X_SITE": "7",
        "DOORSTEP_DELIVERY": '{"in_flight": 4}',
        "doorstep_source__min_age": "300",
        "STATE_DIRECTORY": "/var/lib/orders",
    }

    shown = by_key(run("config", "show", "orders.toml", "--json", env=env).stdout)

    expected = {
        "name": ("orders", "default"),
        "state_dir": ("/var/lib/orders", "STATE_DIRECTORY"),
        "source.path": (str(here / "inbox"), "file"),
        "source.include": (["order-?.xml"], "file"),
        'source.content_type."*.edi"': ("application/edifact", "file"),
        "source.poll_interval": ("1s", "file"),
        "source.min_age": ("5m", "doorstep_source__min_age"),
        "source.after": ("keep", "default"),
        "door.flow": ("returns", "DOORSTEP_DOOR__FLOW"),
        "door.token": ("***", "DOORSTEP_DOOR__TOKEN"),
        "door.token_file": (None, "default"),
        "door.headers.X-Tenant": ("***", "file"),
        "door.headers.x_site": ("***", "DOORSTEP_DOOR__HEADERS__X_SITE"),
        "delivery.in_flight": (4, "DOORSTEP_DELIVERY"),
        "delivery.retry_max": ("30s", "default"),
    }
    assert {key: shown[key] for key in expected} == expected


def test_without_a_file_it_shows_the_environment(run):
    env = {"SOURCE__TYPE": "file", "SOURCE__PATH": "inbox", "DOOR__ENDPOINT": "http://erp/in"}
    env["SOURCE__MARKER"] = "{name}.\x9bdone"

    result = run("config", "show", env={f"DOORSTEP_{name}": value for name, value in env.items()})

    assert re.search(r'^source\.type +\$DOORSTEP_SOURCE__TYPE +"file"$', result.stdout, re.MULTILINE)
    assert "done" in result.stdout
    assert "\x9b" not in result.stdout


@pytest.mark.parametrize("options", [[], ["--json"]], ids=["table", "json"])
def test_no_secret_is_shown_wherever_it_hides(run, here, options):
    (here / "orders.toml").write_text(FULL_OF_SECRETS)

    result = run("config", "show", "orders.toml", *options)

    assert "hush" not in result.output
    for kept in ("https://erp.example/in?***", "subscribe_headers.authorization", "broker:61613", "billing"):
        assert kept in result.stdout


def test_a_plugins_secrets_are_masked_too(here, with_plugins):
    source = 'source = { type = "greeter", words = "hi", pin = "hush" }'
    (here / "a.toml").write_text(f'{source}\ndoor.endpoint = "http://erp/in"')

    result = doorstep("config", "show", "a.toml", "--json", env=with_plugins)

    assert "hush" not in result.stdout
    assert by_key(result.stdout)["source.database"] == ("postgres://***@db/words?***", "default")


def test_a_wrong_config_is_explained(run, here):
    (here / "orders.toml").write_text(FILE)
    result = run("config", "show", "orders.toml")
    assert (result.exit_code, result.stdout, "door.token_file: cannot read" in result.stderr) == (
        78,
        "",
        True,
    )
