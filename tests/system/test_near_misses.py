"""A hand-typed file that is nearly right is named as wrong, and never silently means something else."""

import pytest

from gateway_client.config import SettingError
from gateway_client.flow import ceiling_in, read_frontmatter


@pytest.fixture
def ceiling_of(tmp_path):
    def ceiling_of(frontmatter):
        path = tmp_path / "flow.md"
        path.write_text(f"---\n{frontmatter}\n---\n")
        return ceiling_in(read_frontmatter(path), path)

    return ceiling_of


@pytest.mark.parametrize(
    "key",
    [
        *("max-body-size", "maxBodySize", "Max Body Size", "MAX_BODY_SIZE", "max_body_sise", "max_bodysize"),
        *("max_body_size\u200b", "\u00a0max_body_size", "max_b\u043edy_size", "max\u2011body\u2011size"),
    ],
)
def test_a_near_miss_of_the_ceiling_s_key_is_named(ceiling_of, key):
    with pytest.raises(SettingError, match='Did you mean "max_body_size"') as raised:
        ceiling_of(f"title: Orders\n{key}: 1 KiB")
    assert ascii(key) in str(raised.value)


@pytest.mark.parametrize(
    "frontmatter", ["min_body_size: 1", "max_batch_size: 1", "max-body-size: 1\nmax_body_size: null", "7: x"]
)
def test_another_key_is_no_near_miss(ceiling_of, frontmatter):
    assert ceiling_of(frontmatter) is None


@pytest.mark.parametrize("frontmatter", ["max_body_size:\u00a01 KiB", "max_body_size:\u00a01 KiB\ntitle: x"])
def test_an_invisible_character_that_breaks_a_flow_is_named(ceiling_of, frontmatter):
    with pytest.raises(SettingError, match=r"Line 2 has an invisible character, U\+00A0 NO-BREAK SPACE"):
        ceiling_of(frontmatter)


@pytest.mark.parametrize(
    ("table", "key", "value", "words"),
    [
        ("source", "include", ["*.xml\u200b"], "U+200B ZERO WIDTH SPACE"),
        ("source", "exclude", "\u00a0*.bak", "U+00A0"),
        ("source", "include", "*.xml ", "has a space at one end"),
        ("source", "marker", "{name}.\u00addone", "U+00AD SOFT HYPHEN"),
        ("source", "after", "delete\u2060", "U+2060"),
        ("source", "content_type", {"*.edi\u200e": "text/plain"}, "U+200E"),
        ("door", "flow", "\ufefforders", "U+FEFF"),
    ],
)
def test_an_invisible_character_in_a_value_is_named(make_daemon, inbox, door, table, key, value, words):
    config = {"source": inbox.source(), "door": door.settings()}
    config[table][key] = value
    result = make_daemon(**config).command("check", "--offline")
    assert (result.returncode, f"{table}.{key}: " in result.stderr, words in result.stderr) == (
        78,
        True,
        True,
    )


def test_a_script_s_own_joiner_is_no_mistake(make_daemon, inbox, door):
    name = "\u0633\u0641\u0627\u0631\u0634\u200c\u0647\u0627.xml"
    inbox.put(name, b"order")
    daemon = make_daemon(source=inbox.source(include=name), door=door.settings())
    assert (daemon.once(), door.bodies) == (0, [b"order"])


def test_an_invisible_character_that_breaks_a_config_is_named(make_daemon, inbox, door):
    daemon = make_daemon(source=inbox.source(), door=door.settings())
    daemon.config_file.write_text(f"name\u00a0= 'x'\n{daemon.config_file.read_text()}")
    assert "Line 1 has an invisible character, U+00A0" in daemon.command("check").stderr
