"""What the sql source makes of its config."""

import subprocess
import sys

import pytest

from connectors.sources.sql._connection import Connection
from connectors.sources.sql._errors import brief
from connectors.sources.sql._settings import SqlSettings
from gateway_client.config import ConfigError, validate


def settings(**values):
    return validate(
        SqlSettings, {"type": "sql", "tables": {"t": "SELECT 1"}, **values}, None, env_prefix="NONE_"
    )


def postgres(connection):
    return {"database": {"type": "postgres", "connection": connection}}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"tables": {"My Orders": "SELECT 1"}}, 'Use "my_orders"'),
        ({"tables": {"t": "SELEC 1"}}, "syntax error"),
        ({"tables": {"t": ""}}, "is not one SELECT"),
        ({"tables": {"t": "SELECT 1; SELECT 2"}}, "is not one SELECT"),
        ({"tables": {"t": "DROP TABLE orders"}}, "is not one SELECT"),
        ({"tables": {"interval": "5m"}}, "move a setting above [source.tables]"),
        ({"tables": {"parallel": 2}}, "tables.parallel: is not a query"),
        (
            {"tables": {"t": {"query": "SELECT 1"}}},
            "tables.t.query: unknown key. Remove it, or use one of: sql,",
        ),
        ({"tables": {"t": {"description": "x"}}}, "tables.t.sql: is missing"),
        ({"tables": {"t": {"sql": "SELECT 1", "query_mode": "remote"}}}, "'materialized' or 'local'"),
        ({"tables": {"t": {"sql": "SELECT 1", "columns": {"a": "MONEY"}}}}, "is not a type"),
        ({"database": {"type": "postgres"}}, "database.connection: is missing"),
        ({"database": {"type": "sqlite"}}, "database.path: is missing"),
        ({"database": {"type": "sqlite", "connection": "a=hush"}}, "Set path instead"),
        (postgres("postgresql://u:p@hush@db/shop"), "write @ as %40"),
        (postgres("postgresql://u:hush/p@db/shop"), "/ as %2F"),
        (postgres("postgresql://u:hush%@db/shop"), "% as %25"),
        (postgres("jdbc:postgresql://u:hush@db/shop"), "Start it with postgresql://"),
        (postgres("host=db password=two hush"), "quotes around a value that has a space"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(values, expected):
    with pytest.raises(ConfigError) as refused:
        settings(**values)
    assert expected in str(refused.value)
    assert "hush" not in str(refused.value)


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://u:hu'sh%20%401@db/shop",
        "postgresql://db/shop?user=u&password=hu%27sh%20%401",
        r"host=db password = 'hu\'sh @1' user=u",
        'host=db passwd="hu\'sh @1"',
    ],
)
def test_a_password_is_masked_in_each_spelling(text):
    said = " | ".join([text, text.replace("'", "''"), "hu'sh @1", "hu''sh @1", "hu%27sh%20%401"])
    assert brief(Exception(said), Connection.parse(text).spellings) == " | ".join(["***"] * 5)


def test_another_database_or_folder_is_another_recipe():
    variants = [{}, {"dir": "in"}, postgres("host=a"), postgres("host=b")]
    assert len({ascii(settings(**values).recipe("t")) for values in variants}) == len(variants)


def test_without_duckdb_the_config_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(ConfigError, match="extra `extract`"):
        settings(tables={"t": {"sql": "SELECT 1", "columns": {"a": "INT"}}})


@pytest.mark.slow
def test_the_schemas_of_sql_and_bigquery_need_no_extra():
    script = """
import sys
sys.modules.update(duckdb=None, pyarrow=None, google=None)
from connectors.operate.describing.schema import config_schema
print(*config_schema("sql")["properties"]["source"]["properties"])
print(*config_schema("bigquery")["properties"]["source"]["properties"])"""
    listed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert {"database", "max_bytes_per_materialize"} <= set(listed.stdout.split()), listed.stderr
