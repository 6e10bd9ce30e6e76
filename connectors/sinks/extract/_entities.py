"""The tables of an API source. A batch rewrites only the files that have, or had, one of its entities."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from connectors.contract import Column, Message, sql_text
from connectors.sinks.extract._catalog import Entry
from connectors.sinks.extract._engine import Engine, Staged, file_list
from connectors.sinks.extract._entity_rows import (
    DETAILS,
    LISTS,
    UNKNOWN_MONTH,
    EntityRows,
    Shape,
    rows_of,
    shape_of,
)
from connectors.sinks.extract._folder import Change, Folder
from connectors.sinks.extract._text_columns import as_text, retyped


class Entities:
    window = 2000

    def __init__(self, prefix: str, kinds: Iterable[str], *, by_month: bool, complex_as_text: bool) -> None:
        self._stored = as_text if complex_as_text else tuple
        self._prefix = prefix
        self._by_month = by_month
        self._kinds = {kind: shape_of(kind) for kind in kinds}
        self.tables = list(self._shapes())

    def row(self, message: Message, correlation: str) -> EntityRows:
        return rows_of(message.body, self._kinds)

    def retype(self, folder: Folder, engine: Engine) -> list[Change]:
        tables = (*self._main_tables(folder), *self._detail_tables(folder))
        return [change for name in tables for change in retyped(name, self._stored(LISTS), folder, engine)]

    def prepare(self, folder: Folder, engine: Engine) -> list[Change]:
        changes = []
        for name, shape in self._shapes().items():
            if name not in folder.entries:
                engine.load("batch", self._stored(shape.columns), [])
                empty = {self._key(name, UNKNOWN_MONTH): engine.write("FROM batch")}
                changes.append(Change(self._entry(name, shape, folder), empty))
        for name in (*self._main_tables(folder), *self._detail_tables(folder)):
            if (entry := folder.entries[name]).is_partitioned != self._by_month:
                rows = folder.rows(name)
                months = [month for (month,) in engine.run(f"SELECT DISTINCT month FROM {rows}")]
                parts = {self._key(name, month): month for month in months or [UNKNOWN_MONTH]}
                files = {key: engine.write(f"FROM {rows} WHERE {self._in(m)}") for key, m in parts.items()}
                changes.append(Change(replace(entry, parts={}), files))
        return changes

    def stage(self, rows: Sequence[EntityRows], folder: Folder, engine: Engine) -> list[Change]:
        newest = {row.id: row for row in rows}.values()
        engine.load("changed", [Column("id")], [row.id_line for row in newest])
        affected = {
            name: self._months_with_changes(name, "id", folder, engine) for name in self._main_tables(folder)
        }
        former_months = {month for months in affected.values() for month in months}
        for name in self._detail_tables(folder):
            affected[name] = self._months_with_changes(name, "entity_id", folder, engine, among=former_months)

        shapes, changes = self._shapes(), []
        for name in sorted(shapes.keys() | affected.keys()):
            shape = shapes.get(name)
            entry = self._entry(name, shape, folder) if shape else folder.entries[name]
            coming = [(row.month, line) for row in newest if shape for line in row.lines.get(shape, ())]
            if months := affected.get(name, set()) | {month for month, _ in coming}:
                engine.load("batch", entry.columns, [line for _, line in coming])
                parts = {self._key(name, month): month for month in months}
                files = {key: self._rewrite(entry, key, m, folder, engine) for key, m in parts.items()}
                changes.append(Change(entry, files))
        return changes

    def _rewrite(self, entry: Entry, key: str, month: str, folder: Folder, engine: Engine) -> Staged:
        """Rewrites one part. An empty part is kept, so that every table has at least one file."""
        query = f"SELECT * FROM batch WHERE {self._in(month)}"
        if key in entry.parts:
            kept = f"{entry.columns[0].name} NOT IN (SELECT id FROM changed)"
            query += f" UNION ALL BY NAME SELECT * FROM {folder.rows(entry.name, [key])} WHERE {kept}"
        return engine.write(query)

    def _months_with_changes(
        self, table: str, id: str, folder: Folder, engine: Engine, among: Collection[str] | None = None
    ) -> set[str]:
        """The months in which the table has rows of the changed entities."""
        keys = folder.entries[table].parts.keys()
        searched = keys if among is None else keys & {self._key(table, month) for month in among}
        if not searched:
            return set()
        files = file_list(folder.file(table, key) for key in searched)
        rows = f"read_parquet({files}, hive_partitioning = false)"
        return {m for (m,) in engine.run(f"SELECT DISTINCT month FROM {rows} WHERE {id} IN (FROM changed)")}

    def _shapes(self) -> dict[str, Shape]:
        return {self._prefix + shape.name: shape for shape in (*list(self._kinds.values()), *DETAILS)}

    def _main_tables(self, folder: Folder) -> list[str]:
        """The table of each entity kind, including kinds that a plugin gave only in an earlier run."""
        return [
            name
            for name, entry in folder.entries.items()
            if name.startswith(self._prefix) and {"id", "authority", "month"} <= dict(entry.columns).keys()
        ]

    def _detail_tables(self, folder: Folder) -> list[str]:
        return [name for shape in DETAILS if (name := self._prefix + shape.name) in folder.entries]

    def _entry(self, name: str, shape: Shape, folder: Folder) -> Entry:
        parts = folder.entries[name].parts if name in folder.entries else {}
        return Entry(
            name=name, columns=self._stored(shape.columns), description=shape.description, parts=parts
        )

    def _key(self, table: str, month: str) -> str:
        return f"{table}/month={month}/data.parquet" if self._by_month else f"{table}.parquet"

    def _in(self, month: str) -> str:
        return f"month = {sql_text(month)}" if self._by_month else "true"
