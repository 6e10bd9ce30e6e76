"""Notices when the wall clock jumps. Every wait uses the monotonic clock, so only times shown are off."""

import time

from connectors.contract import Log

_JUMP = 5.0


class ClockWatch:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._offset = time.time() - time.monotonic()

    def look(self) -> None:
        before, self._offset = self._offset, time.time() - time.monotonic()
        if abs(jump := self._offset - before) > _JUMP:
            detail = f"The clock jumped by {jump:+.0f} s. Delivery goes on; ages shown may be off by as much."
            self._log.warning("clock_jumped", detail=detail)
