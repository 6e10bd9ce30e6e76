"""The Keboola source: tables of a project's Storage, exported or attached."""

from pathlib import Path

from connectors.contract import (
    Attach,
    CatalogEntry,
    Context,
    CsvFiles,
    Manifest,
    ParquetFiles,
    RemoteTable,
    Stage,
    Table,
    register,
)
from connectors.pull import Export, Published, TableConnector
from connectors.pull._client import Wire
from connectors.sources.keboola._download import Downloader
from connectors.sources.keboola._plan import plan
from connectors.sources.keboola._probe import probe
from connectors.sources.keboola._settings import KeboolaSettings
from connectors.sources.keboola._storage import Storage


@register
class KeboolaConnector(TableConnector[KeboolaSettings]):
    manifest = Manifest(type="keboola", title="Keboola", config=KeboolaSettings, yields=Table)

    def __init__(self, settings: KeboolaSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._wire = Wire(settings.network, settings.tls)
        self._storage = Storage(settings, context, self._wire)
        self._downloader = Downloader(context, self._wire, settings.network.timeout)

    async def export(self, name: str, last: Published | None, folder: Path) -> Export:
        wanted = self.settings.tables[name]
        found = await self._storage.table(wanted.id)
        description = wanted.description or found.description
        if wanted.mode == "remote":
            bucket, _, table = wanted.id.rpartition(".")
            remote = RemoteTable(Attach("keboola", self.settings.url, self.settings.token_env), bucket, table)
            return Export(Table(name, remote, query_mode="remote", description=description))

        planned = plan(name, wanted, found)
        since = planned.changed_since(last, self.settings) if last and wanted.mode == "incremental" else None
        # Slices have no header. Naming the columns fixes their order, even if the table changes meanwhile.
        names = [column.name for column in planned.columns]
        options = {"columns": ",".join(names), "fileType": wanted.format, "gzip": wanted.format == "csv"}
        if not wanted.columns and any("," in name for name in names):
            del options["columns"]  # The list has no way to quote a comma.
        ordered_at, file = await self._storage.export(
            wanted.id, options | {"changedSince": str(since)} if since else options
        )
        paths = await self._downloader.download(file, folder, wanted.format, names)
        rows = ParquetFiles(paths) if paths and wanted.format == "parquet" else CsvFiles(paths)
        merge_by = found.primary_key if since else ()
        return Export(
            Table(name, rows, columns=planned.columns, merge_by=merge_by, description=description),
            planned.cursor(ordered_at),
        )

    async def list_catalog(self) -> list[CatalogEntry]:
        return [
            CatalogEntry("table", table.id, title=table.display_name or "")
            for table in await self._storage.tables()
        ]

    def why_left_out(self, entry: CatalogEntry) -> str | None:
        is_read = any(table.id == entry.name for table in self.settings.tables.values())
        return None if is_read else "not in source.tables"

    async def check_connection(self) -> list[Stage]:
        return await probe(self._storage, self.settings)

    async def aclose(self) -> None:
        await super().aclose()
        await self._wire.aclose()
