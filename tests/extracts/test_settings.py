"""Mistakes under `[extract]`, and in the names that an extract would get."""

import re

import duckdb
import pytest

from connectors.extracts.names import is_source_name
from connectors.runtime.settings import load_settings
from gateway_client.config import ConfigError

FILES = 'source = {type = "file", path = "inbox"}\n'
QUERIES = 'source.type = "sql"\n'
EXTRACT = 'extract.dir = "out"\n'


def load(tmp_path, text):
    (tmp_path / "inbox").mkdir(exist_ok=True)
    (tmp_path / "sales.toml").write_text(text)
    return load_settings(tmp_path / "sales.toml")


@pytest.mark.parametrize("name", ["jira-eng", "order", "MAIN", "server", "2026", "café", "日本", "x" * 65])
def test_a_name_that_the_reader_would_skip_is_refused_with_one_that_works(tmp_path, name):
    with pytest.raises(ConfigError, match="would be ignored by its reader") as refused:
        load(tmp_path, f'name = "{name}"\n{FILES}{EXTRACT}')
    better = re.search(r'Set name = "(.+)"', str(refused.value))[1]
    assert load(tmp_path, f'name = "{better}"\n{FILES}{EXTRACT}').name == better
    assert load(tmp_path, f'name = "{name}"\n{FILES}door.endpoint = "http://127.0.0.1/"').name == name


def test_no_keyword_that_this_duckdb_cannot_attach_passes():
    db = duckdb.connect()
    passed = [word for word, _ in db.execute("FROM duckdb_keywords()").fetchall() if is_source_name(word)]
    assert len(passed) > 100
    for word in passed:
        db.extract_statements(f"ATTACH 'file' AS {word}; SELECT * FROM {word}.t")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (FILES, "door: is missing. Add a [door] table, or [extract] in its place."),
        (
            f'{QUERIES}source.tables.a = "SELECT 1"\ndoor.endpoint = "http://127.0.0.1/"',
            "which no door takes",
        ),
        (f'{QUERIES}{EXTRACT}source.tables."Sales-EU" = "SELECT 1"', 'Use "sales_eu"'),
        (
            f'{QUERIES}{EXTRACT}source.tables.{"a" * 64} = "FROM t"\nextract.prefix = "p_"',
            f'Use "{"a" * 62}"',
        ),
        (f'{FILES}{EXTRACT}extract.prefix = "EU-"', 'Use "eu_"'),
        (f'{FILES}{EXTRACT}extract.memory_limit = "1MB"', "too little"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(tmp_path, text, words):
    with pytest.raises(ConfigError, match=re.escape(words)):
        load(tmp_path, text)
