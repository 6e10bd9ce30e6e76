"""BigQuery: tables that readers query where they are, and queries whose results are downloaded.

Google's client and Arrow are imported late, so that the settings can be listed without them.
"""

import re
from pathlib import Path

from connectors.contract import CatalogEntry, Manifest, Stage, Table, register
from connectors.pull import Export, Published, TableConnector
from connectors.sources.bigquery._settings import BigQuerySettings


@register
class BigQueryConnector(TableConnector[BigQuerySettings]):
    manifest = Manifest("bigquery", "BigQuery", BigQuerySettings, yields=Table)

    async def export(self, name: str, last: Published | None, folder: Path) -> Export:
        from connectors.sources.bigquery._client import Client
        from connectors.sources.bigquery._tables import materialized, remote

        async with Client(self.settings) as client:
            if sql := self.settings.tables[name].sql:
                return Export(await materialized(client, name, sql, folder, self.context.log))
            return Export(await remote(client, name))

    async def list_catalog(self) -> list[CatalogEntry]:
        from connectors.sources.bigquery._client import Client
        from connectors.sources.bigquery._probe import catalog

        async with Client(self.settings) as client:
            return await catalog(client)

    def why_left_out(self, entry: CatalogEntry) -> str | None:
        written = " ".join(table.sql or table.remote or "" for table in self.settings.tables.values())
        is_named = re.search(rf"\b{re.escape(entry.name)}\b", written.replace("`", ""))
        return entry.obstacle or (None if is_named else "no table names it")

    async def check_connection(self) -> list[Stage]:
        from connectors.sources.bigquery._probe import probe

        return await probe(self.settings)
