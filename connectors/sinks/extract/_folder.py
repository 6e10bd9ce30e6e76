"""One extract's folder. Renaming the catalog into place commits a change to all its tables at once."""

import shutil
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb
from pydantic import ValidationError

from connectors._sync import sync
from connectors.contract import SQL_NAME, Log, SettingError
from connectors.extracts.writing import locked, make_folder, seal
from connectors.sinks.extract._catalog import Entry, Part, read_catalog, write_catalog
from connectors.sinks.extract._engine import Engine, Staged, parquet
from connectors.sinks.extract._versions import retire, version_name

_LOCK_DEADLINE = 1.0


@dataclass(frozen=True)
class Change:
    entry: Entry
    """The table's new entry, listing only the parts that are kept."""
    files: Mapping[str, Staged] = field(default_factory=dict)
    """New parts, by their paths below `data/`."""


class DamagedPartError(SettingError):
    def __init__(self, folder: "Folder", key: str) -> None:
        super().__init__(
            f"{folder.data / key} is damaged, and was left untouched",
            f"Stop the daemon, restore or remove that file, remove {folder.catalog.name}, and start again.",
            key="extract.dir",
        )


class Folder:
    def __init__(self, path: Path, as_read: Path, log: Log) -> None:
        self.catalog = path / "extract.duckdb"
        self.data = path / "data"
        self.staging = path / ".staging"
        self.entries: dict[str, Entry] = {}
        self._versions = path / "versions"
        self._versions_as_read = as_read / "versions"
        self._log = log
        self._lock = ExitStack()
        self._unlinked: set[str] = set()
        """Tables whose files in `data/` may be older than the catalog says."""

    def open(self) -> None:
        """Locks the folder, and reads its catalog."""
        path = self.catalog.parent
        make_folder(path)
        try:
            self._lock.enter_context(locked(path / ".lock", _LOCK_DEADLINE))
        except TimeoutError:
            remedy = "Stop it, or give this connector another name."
            raise SettingError(f"another daemon writes {path}", remedy, key="extract.dir") from None
        self.clear_staging()
        try:
            entries = read_catalog(self.catalog, self.staging) if self.catalog.exists() else []
        except (duckdb.Error, ValidationError):
            self._log.warning("extract_repaired", detail=f"{self.catalog} is damaged; it is made anew.")
            entries = []
        make_folder(self.data)
        make_folder(self._versions)
        self.entries = {e.name: e for e in map(self._with_files, entries) if e.parts or e.remote}
        self._unlinked = set(self.entries)

    def close(self) -> None:
        self._lock.close()

    def clear_staging(self) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)
        self.staging.mkdir(mode=0o700, exist_ok=True)

    def file(self, table: str, key: str) -> Path:
        return self._versions / version_name(key, self.entries[table].parts[key])

    def rows(self, table: str, keys: Iterable[str] | None = None) -> str:
        """SQL for the rows in these parts, or in all."""
        return parquet(self.file(table, key) for key in (self.entries[table].parts if keys is None else keys))

    def adopt(self, engine: Engine) -> None:
        """Adds the tables in `data/` that are missing from the catalog."""
        oldest_first = sorted(self.data.iterdir(), key=lambda path: path.stat().st_mtime)
        # If a table exists both partitioned and as one file, the newer wins.
        for name, path in {path.name.removesuffix(".parquet"): path for path in oldest_first}.items():
            files = sorted(path.rglob("*.parquet")) if path.is_dir() else [path] * (path.name != name)
            if files and name not in self.entries and SQL_NAME.fullmatch(name):
                parts = {str(file.relative_to(self.data)): self._measure(engine, file) for file in files}
                for key, part in parts.items():
                    self._link(self.data / key, self._versions / version_name(key, part))
                columns, changed_at = engine.columns(parquet(files)), path.stat().st_mtime
                self.entries[name] = Entry(name=name, columns=columns, extracted_at=changed_at, parts=parts)
                self._unlinked.add(name)

    def find_damage(self, engine: Engine) -> None:
        """Raises for the first part that cannot be read."""
        for table in self.entries:
            for key in self.entries[table].parts:
                try:
                    engine.run(f"SELECT max(hash(COLUMNS(*))) FROM {self.rows(table, [key])}")
                except (duckdb.InterruptException, duckdb.OutOfMemoryException):
                    return
                except duckdb.Error:
                    raise DamagedPartError(self, key) from None

    def drop(self, tables: Collection[str]) -> None:
        """Removes the tables from `data/`. They leave the catalog with the next commit."""
        for table in tables:
            self._remove_layout(table, partitioned=self.entries.pop(table).is_partitioned)
            self._unlinked.discard(table)

    def commit(self, changes: Collection[Change]) -> None:
        entries = self.entries | {change.entry.name: self._store(change) for change in changes}
        sync(self._versions)
        write_catalog(self.catalog, sorted(entries.values(), key=lambda e: e.name), self._files_as_read)
        self.entries = entries
        self._unlinked.update(change.entry.name for change in changes)
        for table in sorted(self._unlinked):
            self._link_data(entries[table])
            self._unlinked.remove(table)

    def retire_versions(self, older_than: float) -> None:
        current = {key: part for entry in self.entries.values() for key, part in entry.parts.items()}
        retire(self._versions, current, older_than)

    def _store(self, change: Change) -> Entry:
        former, parts = self.entries.get(change.entry.name), dict(change.entry.parts)
        for key, staged in change.files.items():
            version = former.parts[key].version + 1 if former and key in former.parts else 0
            parts[key] = Part(version, staged.rows, staged.path.stat().st_size)
            seal(staged.path)
            staged.path.replace(self._versions / version_name(key, parts[key]))
        return replace(change.entry, parts=dict(sorted(parts.items())), extracted_at=time.time())

    def _files_as_read(self, entry: Entry) -> list[Path]:
        return [self._versions_as_read / version_name(key, part) for key, part in entry.parts.items()]

    def _link_data(self, entry: Entry) -> None:
        for key in entry.parts:
            self._link(self.file(entry.name, key), self.data / key)
        self._remove_layout(entry.name, partitioned=not entry.is_partitioned)
        if entry.remote:
            self._remove_layout(entry.name, partitioned=True)

    def _link(self, file: Path, name: Path) -> None:
        if not (name.exists() and name.samefile(file) and not name.is_symlink()):
            make_folder(name.parent)
            (link := self.staging / "link").hardlink_to(file.resolve())
            link.replace(name)
            sync(name.parent)

    def _remove_layout(self, table: str, *, partitioned: bool) -> None:
        if (path := self.data / (table if partitioned else f"{table}.parquet")).exists():
            path.rename(self.staging / f"removed-{path.name}")
            sync(self.data)

    def _with_files(self, entry: Entry) -> Entry:
        """Restores the entry's files in `versions/` from `data/`, since a copied folder may lack them."""
        parts = {}
        for key, part in entry.parts.items():
            version = self._versions / version_name(key, part)
            if not version.exists() and (self.data / key).exists():
                self._link(self.data / key, version)
            if version.exists():
                parts[key] = part
            else:
                self._log.warning("extract_repaired", detail=f"{self.data / key} is gone, with its rows.")
        return replace(entry, parts=parts)

    def _measure(self, engine: Engine, file: Path) -> Part:
        try:
            [(rows,)] = engine.run(f"SELECT count(*) FROM {parquet([file])}")
        except duckdb.Error:
            raise DamagedPartError(self, str(file.relative_to(self.data))) from None
        return Part(0, rows, file.stat().st_size)
