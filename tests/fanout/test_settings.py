"""What a config may say of sinks and parts, and what it is told when that is wrong."""

import pytest

from connectors.runtime.settings import load_settings
from gateway_client.config import ConfigError

FILES = '[source]\ntype = "file"\npath = "inbox"\n'
ORDERS = '[sinks.orders]\ntype = "door"\nendpoint = "http://127.0.0.1:1/in"\n'
DOOR = '[door]\nendpoint = "http://127.0.0.1:1/in"\n'
TABLES = '[source]\ntype = "sql"\n[source.tables.a]\nsql = "SELECT 1"\n[extract]\ndir = "x"\n'


@pytest.fixture
def load(tmp_path):
    (tmp_path / "inbox").mkdir()

    def load(text):
        (tmp_path / "orders.toml").write_text(text)
        return load_settings(tmp_path / "orders.toml")

    return load


def test_a_sink_takes_the_delivery_keys_that_it_does_not_set(load):
    delivery = '[delivery]\nin_flight = "auto"\nmax_in_flight = 9\npark_after = 2\n'
    door, orders = load(f"{FILES}{delivery}{DOOR}max_in_flight = 5\n{ORDERS}in_flight = 8").all_sinks
    assert [(sink.delivery.window, sink.delivery.park_after) for sink in (door, orders)] == [(5, 2), (8, 2)]


def test_one_named_sink_is_as_plain_as_a_door(load):
    assert not load(FILES + ORDERS).is_routed
    assert load(f'{FILES}{DOOR}when.name = "*.xml"').is_routed


def test_the_environment_overrides_a_sink_and_can_add_one(load, monkeypatch):
    monkeypatch.setenv("DOORSTEP_SINKS__ORDERS__TOKEN", "12345")
    monkeypatch.setenv("DOORSTEP_SINKS__AUDIT__TYPE", "extract")
    monkeypatch.setenv("DOORSTEP_SINKS__AUDIT__DIR", "/srv/extracts")
    monkeypatch.setenv("DOORSTEP_DOOR__BUFFER", "1MiB")
    door, orders, audit = load(f'{FILES}{DOOR}{ORDERS}token_file = "nowhere"').all_sinks
    assert (door.buffer, orders.setup.settings.secret("token")) == (2**20, "12345")
    assert (audit.name, str(audit.setup.settings.dir)) == ("audit", "/srv/extracts")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            FILES + ORDERS.replace('"door"', '"dor"'),
            "sinks.orders.type: no sink has the type 'dor'. Did you mean \"door\"",
        ),
        (
            FILES + ORDERS.replace('type = "door"', ""),
            "sinks.orders.type: is missing. Set it to one of: door, extract",
        ),
        (FILES + ORDERS.replace("orders", '"../Up"'), "cannot name a sink"),
        (FILES + ORDERS.replace(".orders", ""), "sinks.type: should be a table. Give each sink a name"),
        (FILES + ORDERS.replace("[sinks.orders]", "[[sinks]]"), "sinks: should be tables"),
        (FILES + ORDERS + "bufer = 1", 'sinks.orders.bufer: unknown key. Did you mean "buffer"'),
        (FILES + ORDERS + "buffer = 100", "sinks.orders.buffer: is too small"),
        (FILES + ORDERS + "max_in_flight = 4", "sinks.orders.max_in_flight: has no effect"),
        (FILES + ORDERS + 'when = "*.xml"', "sinks.orders.when: should be a table"),
        (FILES + ORDERS + "when.name = []", "sinks.orders.when: has an empty list"),
        (FILES + ORDERS + 'when.nam = "a"', "sinks.orders.when: a file source can never fill {nam}"),
        (FILES + ORDERS + 'when.member = "a"', "can never fill {member}"),
        (
            FILES + ORDERS + 'headers.X-A = "{queue}"',
            "sinks.orders.headers.X-A: a file source can never fill",
        ),
        (FILES + DOOR + ORDERS.replace("orders", "door"), "sinks.door: is the sink that [door] describes"),
        (
            FILES + '[extract]\ndir = "x"\n[sinks.b]\ntype = "extract"\ndir = "x"',
            "sinks.b.dir: [extract] writes the same",
        ),
        (FILES + 'match = "(?P<part>.*)"\n' + DOOR + "[parts]\nunpack = true", "has a group named part"),
        (
            FILES + 'after = "move"\nmove_to = "done/{part}"\n' + DOOR + "[parts]\nunpack = true",
            "source.move_to: ",
        ),
        (TABLES + DOOR, "door: cannot be routed to. A sql source gives tables"),
        (TABLES + "[parts]\nunpack = true", "parts: a sql source gives nothing to take apart"),
    ],
)
def test_a_mistake_is_named_with_its_key_and_remedy(load, text, words):
    with pytest.raises(ConfigError) as refusal:
        load(text)
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("when", "doubts"),
    [
        ('ext = ".csv"', 1),
        ('name = "*.csv, *.xml"', 1),
        ('name = "*.{csv,xml}"', 1),
        ('name = "a, b*"', 0),
        ("stem = 7", 0),
    ],
)
def test_a_glob_that_hardly_means_what_it_says_gets_a_warning(load, when, doubts):
    assert len([*load(f"{FILES}{ORDERS}when.{when}").likely_mistakes()]) == doubts
