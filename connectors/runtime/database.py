"""Opens the state's SQLite files: versioned, backed up before a migration, never replaced when damaged."""

import errno
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from connectors.runtime.disk import size_of, space_at, sync_folder
from connectors.runtime.errors import DiskFullError, ExitCode, ExitError

BUSY_DEADLINE = 5.0
PAGE_SIZE = 4096
_WAL_LIMIT = 4 * 1024 * 1024
_WAL_SHARE_OF_DISK = 16


def open_database(path: Path, migrations: Sequence[str], *, survives_power_cut: bool) -> sqlite3.Connection:
    """A connection in autocommit mode. Every commit survives the death of the process."""
    with state_errors(path):
        if not _exists(path):
            _create(path, migrations)
        db = sqlite3.connect(path, isolation_level=None, timeout=BUSY_DEADLINE)
        try:
            version = _version(db, path, migrations)
            wal_limit = min(_WAL_LIMIT, space_at(path.parent).total // _WAL_SHARE_OF_DISK)
            db.execute("PRAGMA journal_mode = WAL")
            db.execute(f"PRAGMA journal_size_limit = {wal_limit}")
            db.execute(f"PRAGMA wal_autocheckpoint = {max(1, wal_limit // PAGE_SIZE)}")
            db.execute(f"PRAGMA synchronous = {'FULL' if survives_power_cut else 'NORMAL'}")
            if version < len(migrations):
                _back_up(db, path, version)
                _migrate(db, version, migrations)
        except BaseException:
            db.close()
            raise
    return db


def open_to_read(path: Path, migrations: Sequence[str]) -> sqlite3.Connection:
    """A read-only connection, for a process that does not hold the state."""
    try:
        return _open_to_read(path, migrations, "mode=ro")
    except DiskFullError:
        if size_of(_wal_of(path)):
            raise
        # There is no room for SQLite's shared-memory file, so no writer has the database open either.
        return _open_to_read(path, migrations, "immutable=1")


def checkpoint(db: sqlite3.Connection, mode: str) -> None:
    """Moves the write-ahead log into the database, as far as the disk and any reader allow at once."""
    with suppress(sqlite3.Error):
        db.execute("PRAGMA busy_timeout = 0")
        try:
            db.execute(f"PRAGMA wal_checkpoint({mode})").fetchall()
        finally:
            db.execute(f"PRAGMA busy_timeout = {round(BUSY_DEADLINE * 1000)}")


def verify(db: sqlite3.Connection, path: Path) -> None:
    with state_errors(path):
        if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise _damaged(path)


@contextmanager
def state_errors(path: Path) -> Iterator[None]:
    """Names the cause and the remedy when the state at `path` cannot be used."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise _explained(error, path) from None


@contextmanager
def database_errors(path: Path) -> Iterator[None]:
    """Like `state_errors`, but only for SQLite's errors, where an `OSError` may have another cause."""
    try:
        yield
    except sqlite3.Error as error:
        raise _explained(error, path) from None


def _open_to_read(path: Path, migrations: Sequence[str], option: str) -> sqlite3.Connection:
    with state_errors(path):
        memory = sqlite3.connect(":memory:", isolation_level=None)
        version = 0
        if _exists(path):
            db = sqlite3.connect(
                f"{path.as_uri()}?{option}", uri=True, isolation_level=None, timeout=BUSY_DEADLINE
            )
            with ExitStack() as unless_returned:
                unless_returned.callback(db.close)
                version = _version(db, path, migrations)
                if version == len(migrations):
                    unless_returned.pop_all()
                    return db
                db.backup(memory)
        _migrate(memory, version, migrations)
        return memory


def _wal_of(path: Path) -> Path:
    return Path(f"{path}-wal")


def _exists(path: Path) -> bool:
    """Check this before SQLite opens the file: SQLite takes an empty file for new, and deletes its log."""
    left_a_trace = size_of(_wal_of(path)) or path.exists()
    if left_a_trace and not size_of(path):
        raise _damaged(path)
    return bool(left_a_trace)


def _create(path: Path, migrations: Sequence[str]) -> None:
    """The file gets its name only when it is complete, so an empty one is always a damaged one."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.execute(f"PRAGMA page_size = {PAGE_SIZE}")
        db.execute("PRAGMA auto_vacuum = FULL")
        _migrate(db, 0, migrations)
        _write_copy(db, path)


def _write_copy(db: sqlite3.Connection, path: Path) -> None:
    draft = Path(f"{path}.new")
    try:
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        with closing(sqlite3.connect(draft)) as copy:
            db.backup(copy)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def _version(db: sqlite3.Connection, path: Path, migrations: Sequence[str]) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if migrations and version <= 0:
        raise _damaged(path)
    if version > len(migrations):
        raise ExitError(
            ExitCode.CONFIG,
            f"{path} was written by a newer Doorstep (format {version}; this one knows up to "
            f"{len(migrations)}). Install that version again, or restore the backup beside the file.",
        )
    return version


def _back_up(db: sqlite3.Connection, path: Path, version: int) -> None:
    """Copies the file before a migration, if there is room. Without room the migration must still run, since
    the commands that free space need the new format.
    """
    if 2 * (size_of(path) + size_of(_wal_of(path))) < space_at(path.parent).free:
        _write_copy(db, Path(f"{path}.v{version}.bak"))


def _migrate(db: sqlite3.Connection, version: int, migrations: Sequence[str]) -> None:
    steps = ";\n".join(migrations[version:])
    db.executescript(f"BEGIN IMMEDIATE; {steps}; PRAGMA user_version = {len(migrations)}; COMMIT")


def _explained(error: OSError | sqlite3.Error, path: Path) -> ExitError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    number = getattr(error, "errno", None)
    cause = getattr(error, "strerror", None) or error
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return _damaged(path)
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR) or number in (
        errno.ENOSPC,
        errno.EDQUOT,
        errno.EIO,
    ):
        return DiskFullError(path, cause)
    if code == sqlite3.SQLITE_BUSY:
        return ExitError(ExitCode.TRY_LATER, f"Another program keeps {path} locked. Close that program.")
    return ExitError(
        ExitCode.CONFIG,
        f"Cannot use {path} ({cause}). Let this user read and write there, or set state_dir to a place "
        "where it may.",
    )


def _damaged(path: Path) -> ExitError:
    return ExitError(
        ExitCode.CONFIG,
        f"{path} is damaged, and was left untouched. Restore it, or save what it holds with "
        "`sqlite3 FILE .dump` and move it away with its -wal file. Without it, messages may be repeated.",
    )
