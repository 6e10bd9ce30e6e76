"""Replays or drops parked messages in the background, since a batch may outlast a request."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from connectors.operate import acting
from connectors.operate.aside import in_thread
from connectors.operate.figures import counted
from connectors.runtime.errors import ExitError, explained_errors
from connectors.runtime.store import Record


class Batch:
    def __init__(self, config: Path, records: Sequence[Record], action: str, **arguments: Any) -> None:
        self.action = action
        self.total = len(records)
        self.done: list[str] = []
        self.failed: list[str] = []
        self.tried = 0
        self.is_stopping = False
        """Set this to stop after the current message."""
        self._work = in_thread(lambda: self._run(config, records, arguments))
        self._work.add_done_callback(self._note_crash)

    @property
    def is_under_way(self) -> bool:
        return not self._work.done()

    async def wait(self, timeout: float) -> None:
        await asyncio.wait([self._work], timeout=timeout)

    async def _run(self, config: Path, records: Sequence[Record], arguments: dict[str, Any]) -> None:
        wanted = (record for record in records if not self.is_stopping)
        try:
            with explained_errors(config):
                async for outcome in acting.for_each(config, wanted, self.action, **arguments):
                    (self.failed if isinstance(outcome, ExitError) else self.done).append(str(outcome))
                    self.tried += 1
        except ExitError as error:
            self.failed[:0] = error.lines
        if self.total > 1 and (left := self.total - self.tried):
            self.failed.insert(
                0, f"It has stopped, with {counted(left, 'message')} of {self.total:,} left parked."
            )

    def _note_crash(self, work: "asyncio.Future[None]") -> None:
        if error := work.exception():  # Only its type is shown: its text might hold a secret.
            self.failed.insert(
                0, f"It was ended by an unforeseen {type(error).__name__}. See what is still parked."
            )
