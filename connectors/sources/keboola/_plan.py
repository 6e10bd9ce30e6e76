"""What one export asks Keboola for: which columns, and all rows or only the changed ones."""

import hashlib
import json
import math
import time
from dataclasses import dataclass

from connectors.contract import Column, PermanentError
from connectors.pull import Published
from connectors.sources.keboola._columns import typed_columns
from connectors.sources.keboola._replies import TableDetail
from connectors.sources.keboola._settings import KeboolaSettings, KeboolaTable


@dataclass(frozen=True)
class Plan:
    table: TableDetail
    columns: list[Column]

    def cursor(self, ordered_at: int) -> str:
        return json.dumps([ordered_at, self._shape, self.table.rows_count or 0])

    def changed_since(self, last: Published, settings: KeboolaSettings) -> int | None:
        """The time to export changes from, by Keboola's clock. None if a full export is due."""
        ordered_at, shape, rows = json.loads(last.cursor)
        has_shrunk = (self.table.rows_count or 0) < rows
        if shape != self._shape or has_shrunk or not 0 <= time.time() - last.whole_at < settings.full_refresh:
            return None
        # One second earlier, for rows changed in the same second as the cursor.
        return max(int(ordered_at) - math.ceil(settings.overlap) - 1, 1)

    @property
    def _shape(self) -> str:
        """A hash of the table's definition. If it changes, the stored rows cannot be merged into."""
        shape = [self.table.created, self.table.primary_key, self.columns]
        return hashlib.sha256(json.dumps(shape).encode()).hexdigest()


def plan(name: str, wanted: KeboolaTable, table: TableDetail) -> Plan:
    """Raises if the settings do not suit the table as it is now."""
    setting, names = f"source.tables.{name}", wanted.columns or table.columns
    for key, named in (("columns", wanted.columns), ("types", wanted.types)):
        if unknown := [column for column in named if column not in table.columns]:
            raise PermanentError(
                f"{wanted.id} has no column {unknown[0]!r}. In {setting}.{key}, choose among {table.columns}"
            )
    if wanted.mode == "incremental":
        if not table.primary_key:
            raise PermanentError(
                f'{wanted.id} has no primary key to merge by. Give it one, or set {setting}.mode = "full"'
            )
        if left_out := [column for column in table.primary_key if column not in names]:
            raise PermanentError(f"rows are merged by {left_out[0]!r}. Add it to {setting}.columns")
    return Plan(table, typed_columns(table, names, wanted.types))
