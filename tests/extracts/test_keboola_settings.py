"""Keboola's settings, and the types that its declarations become."""

import subprocess
import sys

import pytest

from connectors.sources.keboola._columns import typed_columns
from connectors.sources.keboola._replies import TableDetail, parsed
from connectors.sources.keboola._settings import KeboolaSettings
from gateway_client.config import ConfigError, validate

ID = "in.c-sales.orders"


def settings(**values):
    values = {"type": "keboola", "token": "secret-1", "tables": {"orders": ID}, **values}
    return validate(KeboolaSettings, values, None, env_prefix="KEBOOLA_TEST_")


def orders(**values):
    return {"tables": {"orders": {"id": ID, **values}}}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"tables": {"orders": "orders"}}, "tables.orders: is not the id of a Keboola table. Write stage"),
        (orders(id="in.c-sales.orders/../x"), "tables.orders.id: is not the id of a Keboola table"),
        ({"tables": {"orders": 5}}, "tables.orders: should be an id or a table"),
        ({"tables": {"orders": {"mode": "full"}}}, "tables.orders.id: is missing"),
        ({"tables": {"Order-Lines": ID}}, "tables.Order-Lines: 'Order-Lines' cannot name a table"),
        ({"tables": {}}, "tables: is empty"),
        (orders(colums=["a"]), 'tables.orders.colums: unknown key. Did you mean "columns"?'),
        (orders(type={}), 'tables.orders.type: unknown key. Did you mean "types"?'),
        (orders(overlap="1h"), "tables.orders.overlap: unknown key. It belongs at the top"),
        ({"mode": "full"}, "mode: unknown key. It belongs under [tables.NAME]."),
        (orders(zzz=1), "tables.orders.zzz: unknown key. Remove it, or use one of: id, mode"),
        (orders(mode="delta"), "tables.orders.mode: should be 'full', 'incremental' or 'remote'"),
        (orders(mode="remote", columns=["a"]), "tables.orders.columns: does nothing for a remote table"),
        (orders(columns=["a", "a"]), "tables.orders.columns: names a column twice"),
        (orders(types={"a": "INT); DROP"}), "tables.orders.types.a: 'INT); DROP' is not one of Keboola's"),
        (orders(types={"a": "NUMERIC(39,2)"}), "with up to 38 digits"),
        ({"token_env": "secret-1"}, "token_env: is not the name of a variable"),
        ({"token": None}, "token: is missing. Set it, or token_file."),
        ({"token": "Bearer secret-1"}, "token: the token has a space"),
        ({"url": "https://keboola.test/admin/projects/1"}, "url: is the address of a page"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(values, words):
    with pytest.raises(ConfigError) as raised:
        settings(**values)
    assert words in str(raised.value)
    assert "secret-1" not in str(raised.value)
    assert "\n" not in str(raised.value)


def test_the_recipe_covers_the_stack_but_not_the_spelling_or_the_token():
    usual = settings(url="https://a.test").recipe("orders")
    assert settings(url="https://a.test/v2/storage/", token="other", **orders()).recipe("orders") == usual
    assert settings(url="https://b.test").recipe("orders") != usual
    assert settings(url="https://a.test", **orders(columns=["a"])).recipe("orders") != usual
    remote = orders(mode="remote")
    assert settings(token_env="KBC_TOKEN", **remote).recipe("orders") != settings(**remote).recipe("orders")


def type_of(details, **overrides):
    table = parsed(TableDetail, {"id": ID, "columns": ["a"], **details}, "the table")
    return typed_columns(table, ["a"], overrides)[0].type


def defined(base, native="", length=None):
    column = {"name": "a", "basetype": base, "definition": {"type": native, "length": length}}
    return {"definition": {"columns": [column]}}


def said(provider, timestamp="", **values):
    entry = {"provider": provider, "timestamp": timestamp}
    return [entry | {"key": f"KBC.datatype.{key}", "value": value} for key, value in values.items()]


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        (("NUMERIC", "NUMBER", "38,0"), "DECIMAL(38,0)"),
        (("NUMERIC", "NUMBER", "12, 2"), "DECIMAL(12,2)"),
        (("NUMERIC", "NUMBER", 10), "DECIMAL(10,0)"),
        (("NUMERIC", "NUMERIC"), "DECIMAL(38,9)"),
        (("NUMERIC", "DECIMAL", "65,30"), "VARCHAR"),
        (("NUMERIC", "BIGNUMERIC"), "VARCHAR"),
        (("NUMERIC", "NUMBER", "1); DROP TABLE x"), "VARCHAR"),
        (("TIMESTAMP", "TIMESTAMP_NTZ", "9"), "TIMESTAMP"),
        (("TIMESTAMP", "TIMESTAMP_LTZ"), "TIMESTAMPTZ"),
        (("TIMESTAMP", "TIME"), "TIME"),
        (("GEOGRAPHY",), "VARCHAR"),
        ((None,), "VARCHAR"),
    ],
)
def test_a_declared_type_keeps_its_digits_and_its_zone(declared, expected):
    assert type_of(defined(*declared)) == expected


def test_the_config_outranks_a_definition_then_a_person_then_the_latest_component():
    old, new = said("a", "2025", basetype="NUMERIC", length="5,1"), said("b", "2026", basetype="DATE")
    metadata = {"columnMetadata": {"a": said("user", "2020", basetype="NUMERIC") + old + new}}
    assert type_of({"columnMetadata": {"a": new + old}}) == "DATE"
    assert type_of(metadata) == "DECIMAL(38,9)"
    assert type_of(metadata | defined("FLOAT")) == "DOUBLE"
    assert type_of(metadata | defined("FLOAT"), a="numeric(7,2)") == "DECIMAL(7,2)"


def test_an_alias_has_the_types_of_its_table():
    assert type_of({"columnMetadata": [], "sourceTable": defined("INTEGER")}) == "BIGINT"


def test_the_source_loads_without_duckdb():
    code = "import sys; sys.modules.update(duckdb=None, isal=None); import connectors.sources.keboola"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "isal", None)
    with pytest.raises(ConfigError, match=r"needs the package isal.*extra `extract`"):
        settings()
