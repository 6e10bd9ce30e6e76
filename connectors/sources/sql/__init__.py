"""Queries through DuckDB, over files or an attached database."""

import asyncio
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TypeVar

from connectors.contract import CatalogEntry, Manifest, Stage, Table, Verdict, register
from connectors.pull import Export, Published, TableConnector
from connectors.sources.sql._settings import SqlSettings

if TYPE_CHECKING:
    from connectors.sources.sql._session import Session

T = TypeVar("T")


@register
class SqlConnector(TableConnector[SqlSettings]):
    manifest = Manifest("sql", "SQL over files or a database", SqlSettings, yields=Table)

    async def export(self, name: str, last: Published | None, folder: Path) -> Export:
        # Attach here first: the sink attaches too, but cannot tell a refused password from an outage.
        return Export(await self._in_session(lambda session: session.attach().table(name), folder))

    async def list_catalog(self) -> list[CatalogEntry]:
        async with asyncio.timeout(self.settings.timeout):
            return await self._in_session(lambda session: session.attach().catalog())

    def why_left_out(self, entry: CatalogEntry) -> str | None:
        if entry.kind == "file":
            is_named = self.settings.dir / entry.name in self._named_files
        else:
            is_named = self.settings.names(entry.id)
        return None if is_named else "no query names it"

    async def check_connection(self) -> list[Stage]:
        from connectors.sources.sql._probe import probe

        try:
            async with asyncio.timeout(self.settings.timeout):
                return await self._in_session(probe)
        except TimeoutError:
            detail = f"binding took over {self.settings.timeout:g} s"
            return [Stage("query", Verdict.FAILED, detail, "Raise source.timeout.")]

    @cached_property
    def _named_files(self) -> set[Path]:
        from connectors.sources.sql._matching import local_files

        queries, folder = " ".join(table.sql for table in self.settings.tables.values()), self.settings.dir
        texts = filter(re.compile(r"\.\w+$|\*").search, re.findall(r"'([^']*)'", queries))
        return {folder / name for text in texts for name in local_files(text, folder)}

    async def _in_session(self, work: Callable[["Session"], T], folder: Path | None = None) -> T:
        from connectors.sources.sql._session import Session  # Late, since it imports DuckDB.

        if folder:
            return await Session(self.settings, folder).run(work)
        with TemporaryDirectory(prefix="doorstep-", ignore_cleanup_errors=True) as temporary:
            return await Session(self.settings, Path(temporary)).run(work)
