"""Notices from replicas: the leader sends them for all."""

import json
import time
from contextlib import suppress

from connectors.contract import Log
from connectors.runtime.cluster.counts import totals_of
from connectors.runtime.cluster.membership import Membership
from connectors.runtime.cluster.storage import SharedDocument
from connectors.runtime.errors import ExitError
from connectors.runtime.notices.lookout import gap_between_looks, note_recipients, notifier_for
from connectors.runtime.notices.notice import Trouble
from connectors.runtime.notices.notifier import Notifier
from connectors.runtime.settings import Settings
from connectors.runtime.snapshot import State
from connectors.runtime.state import StateDirectory


class Teller:
    """Outlives each term, so that a handover does not restart the delay before a notice."""

    def __init__(self, settings: Settings, log: Log) -> None:
        self._settings = settings
        self._log = log
        self._own_file = StateDirectory(settings.state_path).notices
        note_recipients(settings, self._own_file)
        self._of_database = notifier_for(settings, self._own_file, log)
        self._of_all: tuple[Membership, Notifier] | None = None
        self._looked_at = 0.0

    def look(self, member: Membership, outage: ExitError | None, *, leads: bool) -> None:
        """Without the database there is no leader, so `outage` is given to the replica that led last."""
        if self._of_all and (self._of_all[0] is not member or not member.share.is_first):
            self._of_all = None
        if time.monotonic() - self._looked_at < gap_between_looks(self._settings):
            return
        self._looked_at = time.monotonic()
        trouble = Trouble(State.DATABASE_UNAVAILABLE, "{}", "Nothing is lost.", str(outage))
        self._of_database.look({"database": trouble} if outage else {}, 0)
        if leads and not outage:
            with suppress(ExitError):
                self._of_all = self._of_all or (member, self._shared_notifier(member))
                self._of_all[1].look(_troubles_of_all(member), totals_of(member.view.totals).parked)

    def _shared_notifier(self, member: Membership) -> Notifier:
        return notifier_for(self._settings, SharedDocument(member.db, self._own_file.name), self._log)


def _troubles_of_all(member: Membership) -> dict[str, Trouble]:
    reports = (json.loads(each.troubles or "{}") for each in member.view.members)
    return {key: Trouble(*fields[: len(Trouble._fields)]) for each in reports for key, fields in each.items()}
