"""The store's file: its tables, its version, and who may write to it."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from gateway_client.config import SettingError

STORE_FILE = "door.sqlite3"
VERSION = 1

# The body comes last: SQLite reads a row from the left, so a listing never has to touch it.
# Correlations have no index: it would cost every commit a page, to spare a rare trace one scan.
_TABLES = f"""
BEGIN;
CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    time TEXT NOT NULL,
    flow TEXT NOT NULL,
    identity TEXT,
    correlation TEXT NOT NULL,
    connector TEXT,
    credential TEXT NOT NULL,
    headers TEXT NOT NULL,
    dedup_key BLOB,
    size INTEGER NOT NULL,
    sha256 TEXT NOT NULL,
    body BLOB NOT NULL
);
CREATE UNIQUE INDEX messages_by_dedup_key ON messages (flow, dedup_key) WHERE dedup_key IS NOT NULL;
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    received REAL NOT NULL,
    time REAL NOT NULL,
    correlation TEXT,
    flow TEXT,
    json TEXT NOT NULL
);
PRAGMA user_version = {VERSION};
COMMIT;
"""


def has_tables(db: sqlite3.Connection, path: Path) -> bool:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise SettingError(
            f"{path} was written by a newer Doorstep (schema {version}; this one knows {VERSION})",
            "Upgrade Doorstep, or choose another data_dir.",
            key="data_dir",
        )
    return bool(version)


@contextmanager
def open_for_writing(data_dir: Path) -> Iterator[sqlite3.Connection]:
    path = data_dir / STORE_FILE
    with ExitStack() as stack:
        try:
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            fcntl.flock(
                stack.enter_context((data_dir / "door.lock").open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB
            )
            db = stack.enter_context(
                closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False))
            )
            ready = has_tables(db, path)
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA fullfsync = ON")  # On macOS a plain fsync stops at the drive's cache.
            db.execute(f"PRAGMA journal_size_limit = {16 * 1024 * 1024}")
            # Rewriting the version finds a read-only store now, and not at the first message.
            db.executescript(f"PRAGMA user_version = {VERSION}" if ready else _TABLES)
        except BlockingIOError:
            raise SettingError(
                f"another door holds {data_dir}", "Stop that one, or choose another data_dir.", key="data_dir"
            ) from None
        except OSError as error:
            raise SettingError(
                f"cannot write in {data_dir} ({error.strerror})",
                "Choose a directory that this user can write in.",
                key="data_dir",
            ) from None
        except sqlite3.Error as error:
            raise unusable(path, error) from None
        yield db


def unusable(path: Path, error: Exception) -> SettingError:
    return SettingError(
        f"cannot use {path} ({error})",
        "Check its permissions and the free space; if it is damaged, move it away.",
        key="data_dir",
    )
