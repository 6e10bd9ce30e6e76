"""Publishing by rename: a reader sees the old file or the new, and a power cut leaves one of the two."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb

from connectors._sync import sync

# By default, DuckDB 2 writes a format that 1.x cannot open.
_OLDEST_FORMAT = "v1.0.0"


def make_folder(path: Path) -> None:
    """Makes a folder that anyone can read, whatever the umask, since the reader is another user."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        path.chmod(path.stat().st_mode | 0o755)
        sync(path.parent)


def seal(path: Path) -> None:
    path.chmod(0o644)
    sync(path)


@contextmanager
def new_database(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Builds a database that replaces `path` if the block succeeds. The caller locks out other writers."""
    staged = path.with_name(f"{path.name}.tmp")
    _remove(staged, _wal(staged))
    try:
        config = {"storage_compatibility_version": _OLDEST_FORMAT, "threads": "1"}
        with closing(duckdb.connect(staged, config={**config, "autoinstall_known_extensions": False})) as db:
            yield db
            db.execute("CHECKPOINT")  # Closing would checkpoint too, but would hide a full disk.
        seal(staged)
        _remove(_wal(path))  # A reader would replay a crashed writer's log into the new file.
        staged.replace(path)
        sync(path.parent)
    finally:
        _remove(staged, _wal(staged))


@contextmanager
def locked(path: Path, deadline: float) -> Iterator[None]:
    """Raises `TimeoutError` if another process holds the lock for `deadline` seconds."""
    with path.open("a") as lock:
        give_up_at = time.monotonic() + deadline
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > give_up_at:
                    raise TimeoutError(f"another process holds {path}") from None
                time.sleep(0.02)
        yield


def _wal(database: Path) -> Path:
    return database.with_name(f"{database.name}.wal")


def _remove(*paths: Path) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
