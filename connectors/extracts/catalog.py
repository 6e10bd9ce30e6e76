"""One namespace over many extracts: a view for each table, and who owns each name."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from connectors.contract import printable, sql_identifier
from connectors.extracts.faults import ExtractError
from connectors.extracts.folders import check_source_name
from connectors.extracts.listing import (
    META,
    REMOTE_ATTACH,
    Entry,
    Listing,
    declaration,
    read_listing,
    relations_of,
)
from connectors.extracts.reader import Reader, relation
from connectors.extracts.remotes import Remote

PREVIOUS = "previous master"
"""An alias that no source can have."""
_OWN_TABLES = {
    "_tables": {"source": "VARCHAR", **META, "has_view": "BOOLEAN"},
    "_remotes": {"source": "VARCHAR", **REMOTE_ATTACH},
}


@dataclass
class Claims:
    """Which source owned each table name and remote alias in the previous master."""

    tables: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The owning source and its spelling of the name, by the name in lower case."""
    remotes: list[tuple[str, Remote]] = field(default_factory=list)


@contextmanager
def previous_master(reader: Reader, master: Path) -> Iterator[Claims | None]:
    """Attaches any existing master as `PREVIOUS`. Raises `ExtractError` if the file is no master."""
    if not os.path.isfile(master):
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="doorstep-") as scratch:
        # Use a copy: DuckDB's shell opens a file for writing, which locks out every reader.
        copy = Path(shutil.copyfile(master, Path(scratch, "master.duckdb")))
        try:
            yield _read_claims(reader, master, copy)
        finally:
            reader.db.execute(f"DETACH DATABASE IF EXISTS {sql_identifier(PREVIOUS)}")


def _read_claims(reader: Reader, master: Path, copy: Path) -> Claims:
    remedy = "Move it away, or name another file with --master. The names are then given out afresh."
    with reader.step(f"{master} is not a readable master", remedy):
        reader.attach_file(copy, PREVIOUS)
        relations = relations_of(reader, PREVIOUS)
        if any(relations.get(table, "missing") for table in _OWN_TABLES):
            raise ExtractError(f"{master} is a database, but not a master", remedy)
        tables = reader.rows(f"SELECT source, table_name FROM {relation(PREVIOUS, '_tables')}")
        remotes = reader.rows(f"FROM {relation(PREVIOUS, '_remotes')}")
    return Claims(
        {name.lower(): (source, name) for source, name in tables},
        [(source, Remote(*row)) for source, *row in remotes],
    )


class Catalog:
    """Fills the reader's own database. A failed write raises DuckDB's error, not `ExtractError`."""

    def __init__(self, reader: Reader, claims: Claims, neighbours: list[Path]) -> None:
        self.problems: list[str] = []
        self._reader = reader
        self._claims = claims
        self._neighbours = neighbours
        self._owners: dict[str, str] = dict.fromkeys(_OWN_TABLES, "the master")
        self._aliases: dict[str, tuple[str, Remote]] = {}

    def start_empty(self) -> None:
        for table, columns in _OWN_TABLES.items():
            self._reader.db.execute(f"CREATE TABLE {table} ({declaration(columns)})")

    def start_from_previous(self, kept: set[str]) -> None:
        """Copies the views of these sources, without opening their extracts."""
        db = self._reader.db
        [(own,)] = self._reader.rows("SELECT current_database()")
        db.execute(f"COPY FROM DATABASE {sql_identifier(PREVIOUS)} TO {sql_identifier(own)}")
        for key, (source, name) in self._claims.tables.items():
            if source in kept:
                self._owners[key] = source
            else:
                db.execute(f"DROP VIEW IF EXISTS {sql_identifier(name)}")
        for table in _OWN_TABLES:
            db.execute(f"DELETE FROM {table} WHERE NOT list_contains(?::VARCHAR[], source)", [list(kept)])
        self._aliases = {r.alias.lower(): (source, r) for source, r in self._claims.remotes if source in kept}

    def add(self, extracts: dict[str, Path]) -> None:
        """Adds the extracts' views. Can be called only once, since it confines the reader."""
        listings = {name: found for name, folder in extracts.items() if (found := self._open(name, folder))}
        misled = self._attach_remotes(listings)
        self._reader.confine(self._neighbours)
        owned = self._still_owned(extracts, listings)
        self._owners |= {key: source for key, (source, _) in owned.items()}
        viewed: set[str] = set()
        for source, listing in listings.items():
            for entry in listing.entries:
                try:
                    self._add_view(source, listing, entry, viewed, is_misled=source in misled)
                except ExtractError as error:
                    self._leave_out(f"the table {entry.name} of {source}", error)
        for key, (source, name) in owned.items():
            if key not in viewed:
                self._insert("_tables", source, *Entry(name, None, None, None, None, None), False)

    def _open(self, source: str, folder: Path) -> Listing | None:
        try:
            check_source_name(source, self._neighbours)
            self._reader.attach_extract(folder, source)
            return read_listing(self._reader, source)
        except ExtractError as error:
            self._leave_out(f"the source {source}", error)
            return None

    def _still_owned(
        self, extracts: dict[str, Path], listings: dict[str, Listing]
    ) -> dict[str, tuple[str, str]]:
        """A broken source keeps its table names, or a query would silently read another source's rows."""
        listed = {
            (source, (entry.name or "").lower())
            for source, listing in listings.items()
            for entry in listing.entries
        }
        return {
            key: (source, name)
            for key, (source, name) in self._claims.tables.items()
            if (source, key) in listed or (source in extracts and source not in listings)
        }

    def _attach_remotes(self, listings: dict[str, Listing]) -> set[str]:
        """Attaches the remotes. Returns the sources whose alias now names another source's database."""
        earlier = {(source, remote.alias) for source, remote in self._claims.remotes}
        wanted = [(source, remote) for source, listing in listings.items() for remote in listing.remotes]
        attached: set[str] = set()
        failed = []
        for source, remote in sorted(wanted, key=lambda pair: (pair[0], pair[1].alias) not in earlier):
            alias = remote.alias.lower()
            try:
                self._reader.allowed.check(remote)
                self._check_alias_is_free(remote)
                if alias not in attached:
                    self._reader.attach_remote(remote)
            except ExtractError as error:
                self._leave_out(f"the remote {remote.alias} of {source}", error)
                failed.append((source, alias))
            else:
                attached.add(alias)
                self._aliases.setdefault(alias, (source, remote))
                self._insert("_remotes", source, *remote.masked())
        taken = {*self._aliases, *(folder.name.lower() for folder in self._neighbours)}
        return {source for source, alias in failed if alias in taken}

    def _check_alias_is_free(self, remote: Remote) -> None:
        remedy = "Give each remote an alias of its own."
        if any(folder.name.lower() == remote.alias.lower() for folder in self._neighbours):
            raise ExtractError("a source has the same name", remedy)
        owner, other = self._aliases.get(remote.alias.lower(), ("", remote))
        if not remote.is_same_database(other):
            raise ExtractError(f"{owner} uses that alias for another database", remedy)

    def _add_view(
        self, source: str, listing: Listing, entry: Entry, viewed: set[str], is_misled: bool
    ) -> None:
        name = listing.usable_name(entry)
        key = name.lower()
        if (owner := self._owners.get(key, source)) != source:
            raise ExtractError(f"the name belongs to {owner}", "Rename one of them, or give it a prefix.")
        if key in viewed:
            raise ExtractError("_meta lists it twice", "Keep one row for each table.")
        if is_misled and entry.query_mode == "remote":
            raise ExtractError(
                "its alias stands for another database", "Give each remote an alias of its own."
            )
        self._reader.bind_view(source, name)
        try:
            self._reader.db.execute(f"CREATE VIEW {sql_identifier(name)} AS FROM {relation(source, name)}")
        except (duckdb.IOException, duckdb.InvalidInputException):
            self._reader.bind_view(source, name)  # If its files went just now, only this table is lost.
            raise
        self._owners[key] = source
        viewed.add(key)
        self._insert("_tables", source, *entry, True)

    def _insert(self, table: str, *cells: object) -> None:
        self._reader.db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(cells))})", cells)

    def _leave_out(self, what: str, error: ExtractError) -> None:
        self.problems.append(printable(f"Left out {what}: {error}"))
