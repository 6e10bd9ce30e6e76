"""The extract sink in this process, and short ways to feed it."""

import asyncio
import glob
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import duckdb

from connectors.contract import Comment, Entity, IssueFields, Outcome, SourceSettings
from connectors.sinks.extract.settings import ExtractSettings
from connectors.sinks.extract.sink import ExtractSink
from rig.extract import Extract


class Named(SourceSettings):
    tables: tuple[str, ...] = ()

    @property
    def table_names(self):
        return self.tables


class Shop(Extract):
    """An extract named "shop", and the sinks that write it."""

    def __init__(self, tmp_path):
        super().__init__(tmp_path / "extracts" / "shop")
        self.scratch = tmp_path
        self.log = []

    def info(self, event, **fields):
        self.log.append({"event": event, **fields})

    warning = info

    @asynccontextmanager
    async def sink(self, source_type, *tables, **settings):
        settings = ExtractSettings(dir=self.folder.parent, **settings)
        sink = ExtractSink(settings, "shop", Named(type=source_type, tables=tables), self.scratch, self)
        try:
            await sink.open()
            yield sink
        finally:
            await sink.aclose()

    def downloaded(self, table):
        """The rows that a client gets which ignores the view."""
        files = [glob.escape(str(file)) for file in self.files(table)]
        rows = "read_parquet(?, hive_partitioning = true, union_by_name = true)"
        return duckdb.connect().execute(f"FROM {rows} ORDER BY ALL", [files]).fetchall()

    def inodes(self):
        return {str(file.relative_to(self.data)): file.stat().st_ino for file in self.data.rglob("*.parquet")}


async def answers(sink, *items):
    items = [item.to_message() if isinstance(item, Entity) else item for item in items]
    deliveries = asyncio.gather(*(sink.deliver(item, "a-correlation") for item in items))
    asyncio.get_running_loop().call_soon(sink.flush)
    return await deliveries


async def put(sink, *items):
    for answer in await answers(sink, *items):
        assert answer.outcome is Outcome.ACCEPTED, answer.detail


async def refusal(sink, item):
    [answer] = await answers(sink, item)
    assert answer.outcome is Outcome.REFUSED
    return answer.detail


def issue(id, month=1, title="first", comments=0, **more):
    return Entity(
        id=str(id),
        kind="issue",
        title=title,
        created=datetime(2026, month, 15, tzinfo=UTC),
        comments=[Comment(id=f"{id}-{number}", body=title) for number in range(comments)],
        **{"fields": IssueFields(key=f"ENG-{id}"), **more},
    )


def deletion(id):
    return Entity(id=str(id), kind="issue", deleted=True)
