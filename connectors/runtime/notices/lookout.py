"""Joins a running connector to its notifier."""

import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress

from connectors.contract import SettingError
from connectors.runtime import small_files
from connectors.runtime.assembly import Assembly
from connectors.runtime.errors import ExitError
from connectors.runtime.notices import sending
from connectors.runtime.notices.notice import Notice
from connectors.runtime.notices.notifier import Notifier, Told
from connectors.runtime.notices.troubles import troubles_of
from connectors.runtime.snapshot import Observer

_LONGEST_GAP = 10.0


class Lookout:
    def __init__(self, parts: Assembly, observer: Observer) -> None:
        settings = parts.settings
        self._parts = parts
        self._observer = observer
        told = small_files.load(parts.state.notices, Told)
        told.connector, told.urls_file = settings.name, settings.notify.urls_file
        small_files.save(parts.state.notices, told)
        self._notifier = Notifier(
            parts.storage.notices, settings.name, settings.notify.after, self._send, parts.events.log
        )
        self._gap = min(settings.notify.after / 4, _LONGEST_GAP)
        self._looked_at = 0.0

    def look(self) -> None:
        parts, now = self._parts, time.monotonic()
        if (
            now - self._looked_at >= self._gap
            and parts.events.counts["started"]
            and not parts.pump.stopping.is_set()
        ):
            self._looked_at = now
            with suppress(ExitError):  # A state that cannot be read must not stop deliveries.
                self._notifier.look(troubles_of(parts, self._observer), parts.bookkeeper.totals().parked)

    def _send(self, notice: Notice) -> Mapping[str, Future[bool]]:
        """The file is read each time, so that a changed URL needs no reload."""
        file = self._parts.settings.notify.urls_file
        assert file
        try:
            return {
                each.label: sending.send(each, notice)
                for each in sending.recipients_in(file, skip_wrong=True)
            }
        except SettingError as error:
            self._parts.events.log.warning("notice_failed", detail=error.at("", "notify"))
            return {}
