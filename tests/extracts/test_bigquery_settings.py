"""What the bigquery source makes of its config."""

import sys

import pytest

from connectors.sources.bigquery._settings import BigQuerySettings
from gateway_client.config import ConfigError, validate


def settings(**values):
    usual = {"type": "bigquery", "project": "acme-data", "tables": {"t": "SELECT 1"}}
    return validate(BigQuerySettings, usual | values, None, env_prefix="NONE_")


@pytest.mark.parametrize(("written", "cap"), [(0, 0), ("0", 0), (5, 5), ("1.5 GiB", 3 * 2**29)])
def test_the_cap_is_a_size(written, cap):
    assert settings(max_bytes_per_materialize=written).max_bytes_per_materialize == cap


@pytest.mark.parametrize(
    "written",
    [-1, "-1GiB", "lots", "", False, True, 0.5, "0.1", "1,5 GiB", float("nan"), float("inf"), 2**63],
)
def test_no_mistake_turns_the_guard_off(written):
    with pytest.raises(ConfigError, match=r"max_bytes_per_materialize: .* is not a size"):
        settings(max_bytes_per_materialize=written)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"project": "Acme Data"}, "is not a project's id"),
        ({"project": "acme dataset=other"}, "is not a project's id"),
        ({"anonymous": True}, "anonymous: is only for an endpoint"),
        ({"key_file": "missing.json"}, "key_file: cannot read"),
        ({"tables": {"t": "sales.orders"}}, '{ remote = "sales.orders" }'),
        ({"tables": {"t": ""}}, "tables.t: has no query"),
        ({"tables": {"location": "EU"}}, "move a setting above [source.tables]"),
        ({"tables": {"t": {"remote": "orders"}}}, "tables.t.remote: 'orders' does not name a table"),
        ({"tables": {"t": {"remote": "a.b` WHERE x"}}}, "does not name a table"),
        ({"tables": {"t": {"remote": "a.b", "sql": "SELECT 1"}}}, "tables.t.sql: does not go with remote"),
        (
            {"tables": {"t": {"table": "a.b"}}},
            "tables.t.table: unknown key. Remove it, or use one of: sql, remote",
        ),
        ({"tables": {"t": {"sql": "SELECT 1", "columns": {"a": "BIGNUMERIC"}}}}, "is not a type of DuckDB's"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(values, expected):
    with pytest.raises(ConfigError) as refused:
        settings(**values)
    assert expected in str(refused.value)


def test_a_broken_key_is_not_quoted(tmp_path):
    (tmp_path / "key.json").write_text('{"client_email": "a", "token_uri": "b", "private_key": "hush"}')
    with pytest.raises(ConfigError, match="is not a service account's key") as refused:
        settings(key_file=tmp_path / "key.json")
    assert "hush" not in str(refused.value)


def test_without_the_client_the_config_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.cloud.bigquery", None)
    with pytest.raises(ConfigError, match="extra `bigquery`"):
        settings()
