"""A connector's state directory, which one process at a time may hold."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from connectors.runtime.database import state_errors
from connectors.runtime.disk import RESERVE_NAME, sync_folder
from connectors.runtime.errors import ExitCode, ExitError

_LOCK_DEADLINE = 1.0


class StateHeldError(ExitError):
    pass


class StateDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.parked = path / "parked.db"
        self.reserve = path / RESERVE_NAME
        self.scratch = path / "scratch"
        self.socket = path / "control.sock"
        self.paused = path / "paused"
        self.last_run = path / "last-run.json"
        self.progress = path / "progress.log"
        self.sole_sink = path / "sole-sink"
        self.totals = path / "totals.json"
        self.arrivals = path / "arrivals.json"
        self.notices = path / "notices.json"
        self.shared = path / "shared"
        """A marker file, which exists while the connector's state is in the database of a `[cluster]`."""
        self._lock = path / "lock"

    def source_database(self, source_type: str) -> Path:
        return self.path / f"source-{source_type}.db"

    def sink_paused(self, sink: str) -> Path:
        return self.path / f"paused-{sink}"

    def buffer(self, sink: str) -> Path:
        return self.path / f"buffer-{sink}.db"

    def sinks_with_buffers(self) -> list[str]:
        with state_errors(self.path):
            return sorted(path.stem.removeprefix("buffer-") for path in self.path.glob("buffer-*.db"))

    @contextmanager
    def hold(self) -> Iterator[None]:
        with state_errors(self.path):
            # Private, since it may store the bodies of messages.
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = os.open(self._lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o644)
        try:
            with state_errors(self.path):
                self._acquire(lock)
                os.pwrite(lock, f"{os.getpid():<32}".encode(), 0)
                self.scratch.mkdir(exist_ok=True)
                sync_folder(self.path.parent)
            yield
        finally:
            self._return_to_owner()
            os.close(lock)

    def holder(self) -> str | None:
        """The pid that holds the lock now. The kernel drops it when that process dies, however it dies."""
        with state_errors(self.path):
            try:
                with self._lock.open() as lock:
                    try:
                        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    except BlockingIOError:
                        return lock.read().strip() or "?"
            except FileNotFoundError:
                pass
        return None

    def _return_to_owner(self) -> None:
        """After a command run by root, gives the files back to the directory's owner, the service's user."""
        with suppress(OSError):
            owner = self.path.stat()
            if os.geteuid() == 0 and owner.st_uid != 0:
                for entry in self.path.iterdir():
                    os.lchown(entry, owner.st_uid, owner.st_gid)

    def _acquire(self, lock: int) -> None:
        # Retry for a moment: `holder` takes the lock briefly, which must not fail a start.
        deadline = time.monotonic() + _LOCK_DEADLINE
        while time.monotonic() < deadline:
            try:
                return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.02)
        pid = os.pread(lock, 32, 0).decode(errors="replace").partition(" ")[0]
        raise StateHeldError(
            ExitCode.CONFIG,
            f"Another process (pid {pid}) holds the state directory {self.path}. Stop it, or give this "
            "connector a state_dir of its own.",
        )
