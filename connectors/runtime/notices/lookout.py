"""Feeds a running connector's troubles to its notifier, every few seconds."""

import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from connectors.contract import Log, SettingError
from connectors.runtime import small_files
from connectors.runtime.assembly import Assembly
from connectors.runtime.errors import ExitError
from connectors.runtime.notices import sending
from connectors.runtime.notices.notice import Notice
from connectors.runtime.notices.notifier import Notifier, Told
from connectors.runtime.notices.troubles import troubles_of
from connectors.runtime.settings import Settings
from connectors.runtime.settings.recipients import recipients_in
from connectors.runtime.snapshot import Observer

_LONGEST_GAP = 10.0


class Lookout:
    def __init__(self, parts: Assembly, observer: Observer) -> None:
        self._parts = parts
        self._observer = observer
        note_recipients(parts.settings, parts.state.notices)
        self._notifier = notifier_for(parts.settings, parts.state.notices, parts.events.log)
        self._gap = gap_between_looks(parts.settings)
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


def note_recipients(settings: Settings, file: Path) -> None:
    told = small_files.load(file, Told)
    told.connector, told.urls_file = settings.name, settings.notify.urls_file
    small_files.save(file, told)


def notifier_for(settings: Settings, told: small_files.Document, log: Log) -> Notifier:
    def send(notice: Notice) -> Mapping[str, Future[bool]]:
        """Reads the file of URLs each time, so that a changed URL needs no reload."""
        assert settings.notify.urls_file
        try:
            recipients = recipients_in(settings.notify.urls_file, skip_wrong=True)
            return {each.label: sending.send(each, notice) for each in recipients}
        except SettingError as error:
            log.warning("notice_failed", detail=error.at("", "notify"))
            return {}

    return Notifier(told, settings.name, settings.notify.after, send, log)


def gap_between_looks(settings: Settings) -> float:
    return min(settings.notify.after / 4, _LONGEST_GAP)
