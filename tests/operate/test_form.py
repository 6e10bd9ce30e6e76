"""Text becomes values and values become TOML, with nothing gained or lost on the way."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from connectors.operate.describing.form import duration_text, form
from connectors.operate.describing.toml_text import toml_key, toml_value
from gateway_client.config import Duration

VALUES = st.recursive(
    st.text() | st.booleans() | st.integers() | st.floats(allow_nan=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@given(st.text(), VALUES)
def test_any_key_and_value_come_back_from_their_one_line(key, value):
    line = f"{toml_key(key)} = {toml_value(value)}"
    assert (tomllib.loads(line), line.isprintable()) == ({key: value}, True)


@pytest.mark.parametrize(
    ("source_type", "key", "text", "value"),
    [
        ("file", "door.flow", "007", "007"),
        ("file", "door.flow", "true", "true"),
        ("file", "door.flow", "[1]", "[1]"),
        ("file", "door.probe", "No", False),
        ("file", "delivery.in_flight", "8", 8),
        ("file", "door.outcomes.accepted", "409", [409]),
        ("file", "source.include", '["*.a", "*.b"]', ["*.a", "*.b"]),
        ("file", "source.include", "[ab]*.xml", ["[ab]*.xml"]),
        ("file", "source.include", '["a"]\nmore = 1', ['["a"]\nmore = 1']),
        ("file", "source.content_type", '{ "*.a" = "text/a" }', {"*.a": "text/a"}),
        ("stomp", "source.brokers", "[::1]:61613", ["[::1]:61613"]),
    ],
)
def test_text_is_read_as_what_its_setting_takes(source_type, key, text, value):
    assert form(source_type)[key].parse(text) == value


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "0s"), (0.02, "20ms"), (1.5, "1.5s"), (90, "90s"), (300, "5m"), (604800, "7d")]
)
def test_a_duration_is_shown_as_one_would_write_it(seconds, text):
    assert duration_text(seconds) == text
    assert TypeAdapter(Duration).validate_python(text) == seconds
