"""SQLite files that last: versioned, backed up before a migration, and never replaced when damaged."""

import errno
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from connectors.runtime.errors import ExitCode, ExitError

BUSY_DEADLINE = 5.0
_WAL_LIMIT = 4 * 1024 * 1024


def open_database(path: Path, migrations: Sequence[str], *, survives_power_cut: bool) -> sqlite3.Connection:
    """A connection in autocommit mode. Every commit survives the death of the process."""
    with state_errors(path):
        if not path.exists():
            path.touch(mode=0o600)
        db = sqlite3.connect(path, isolation_level=None, timeout=BUSY_DEADLINE)
        try:
            version = _version(db, path, migrations)
            if not version:
                db.execute("PRAGMA auto_vacuum = FULL")
            db.execute("PRAGMA journal_mode = WAL")
            db.execute(f"PRAGMA journal_size_limit = {_WAL_LIMIT}")
            db.execute(f"PRAGMA synchronous = {'FULL' if survives_power_cut else 'NORMAL'}")
            if version < len(migrations):
                if version:
                    _back_up(db, Path(f"{path}.v{version}.bak"))
                _migrate(db, version, migrations)
        except BaseException:
            db.close()
            raise
    return db


def open_to_read(path: Path, migrations: Sequence[str]) -> sqlite3.Connection:
    """For a process that does not hold the state. It creates and changes nothing."""
    with state_errors(path):
        memory = sqlite3.connect(":memory:", isolation_level=None)
        version = 0
        if path.exists():
            db = sqlite3.connect(
                f"{path.as_uri()}?mode=ro", uri=True, isolation_level=None, timeout=BUSY_DEADLINE
            )
            version = _version(db, path, migrations)
            if version == len(migrations):
                return db
            with closing(db):
                db.backup(memory)
        _migrate(memory, version, migrations)
        return memory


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
    """The same, around code whose other errors have nothing to do with the state."""
    try:
        yield
    except sqlite3.Error as error:
        raise _explained(error, path) from None


def _version(db: sqlite3.Connection, path: Path, migrations: Sequence[str]) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(migrations):
        raise ExitError(
            ExitCode.CONFIG,
            f"{path} was written by a newer Doorstep (format {version}; this one knows up to "
            f"{len(migrations)}). Install that version again, or restore the backup beside the file.",
        )
    return version


def _back_up(db: sqlite3.Connection, path: Path) -> None:
    path.touch(mode=0o600)
    with closing(sqlite3.connect(path)) as backup:
        db.backup(backup)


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
        return ExitError(
            ExitCode.TRY_LATER,
            f"Cannot write {path} ({cause}): its disk is full or failing. Free some space there.",
        )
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
