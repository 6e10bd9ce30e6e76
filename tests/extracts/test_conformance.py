"""Every source of tables passes the suite that a plugin's author gets."""

import csv
from types import SimpleNamespace

import pytest

from connectors.contract import connector_class
from connectors.testing import TableConformance
from rig.bigquery import FakeBigQuery, Plan
from rig.keboola import Keboola


class TestSql(TableConformance):
    connector = connector_class("sql")

    @pytest.fixture
    def upstream(self, tmp_path):
        (file := tmp_path / "orders.csv").write_text("text\n")

        def add(text):
            with file.open("a", newline="", encoding="utf-8") as rows:
                csv.writer(rows).writerow([text])

        settings = {"type": "sql", "dir": str(tmp_path), "tables": {"orders": "FROM 'orders.csv'"}}
        return SimpleNamespace(settings=lambda: settings, add=add, spoil=file.unlink)


@pytest.mark.parametrize("mode", ["full", "incremental"])
class TestKeboola(TableConformance):
    connector = connector_class("keboola")

    @pytest.fixture
    def upstream(self, tmp_path, mode):
        with Keboola(tmp_path) as keboola:
            table = keboola.add("in.c-shop.orders", {"text": "STRING"}, primary_key=["text"])
            yield SimpleNamespace(
                settings=lambda: keboola.settings(tables={"orders": {"id": table.id, "mode": mode}}),
                add=lambda text: table.load([[text]]),
                spoil=keboola.tables.clear,
            )


class TestBigQuery(TableConformance):
    connector = connector_class("bigquery")

    @pytest.fixture
    def upstream(self):
        with FakeBigQuery() as fake:
            sql, rows = "SELECT text FROM shop.orders", []
            fake.tables[f"{fake.project}.shop.orders"] = "TABLE"
            plan = fake.plans[sql] = Plan(fields=[{"name": "text", "type": "STRING"}], rows=rows)
            yield SimpleNamespace(
                settings=lambda: {
                    "type": "bigquery",
                    "project": fake.project,
                    "endpoint": fake.url,
                    "anonymous": True,
                    "tables": {"orders": sql},
                },
                add=lambda text: rows.append([text]),
                spoil=lambda: setattr(plan, "dry_run_error", (404, "notFound")),
            )
