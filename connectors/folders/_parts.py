"""Puts a folder source together."""

import posixpath
from collections.abc import Awaitable, Callable
from contextlib import suppress

from connectors.contract import STORAGE_ERRORS, Context, FileInfo
from connectors.folders._access import Access
from connectors.folders._archive import Archive
from connectors.folders._backlog import Backlog
from connectors.folders._disposal import Disposal
from connectors.folders._inventory import Inventory
from connectors.folders._keyed_backlog import KeyedBacklog
from connectors.folders._ledger import SCHEMA, SOUND_ROW, Ledger
from connectors.folders._markers import Markers
from connectors.folders._names import Names
from connectors.folders._open_file import OpenFile
from connectors.folders._poller import Poller
from connectors.folders._private import PrivateNames
from connectors.folders._reader import Reader
from connectors.folders._scanner import Scanner
from connectors.folders._settings import FolderSettings


class Parts:
    def __init__(
        self,
        settings: FolderSettings,
        context: Context,
        access: Access,
        open_file: Callable[[str, FileInfo], OpenFile],
        prepare: Callable[[], Awaitable[None]],
        state: str | None,
    ) -> None:
        db, log = context.tables(SCHEMA), context.log
        resent, kept = (
            "Their files are sent again, under the same identity.",
            "Their files stay in the archive.",
        )
        self.damage = db.discard_damaged_rows("ledger", effect=resent, sound=SOUND_ROW)
        if settings.archive:
            self.damage = db.discard_damaged_rows("archived", effect=kept, sound=SOUND_ROW) or self.damage
        self.names = Names(settings, state and posixpath.relpath(state, settings.path_of("")))
        private, share = PrivateNames(db), context.share

        def is_in_share(name: str) -> bool:
            return share.has(self.names.claim_key(private.public_name(name)))

        is_ours = None if share.is_whole else is_in_share
        self.ledger = Ledger(db, settings.root, is_ours)
        self.archive = Archive(db, settings, access, log, is_ours)
        backlog = KeyedBacklog(settings, self._key_of) if settings.order_by else Backlog(settings)
        self.inventory = inventory = Inventory(backlog, context)
        markers = Markers(settings, access, self.names)
        self.disposal = Disposal(
            settings, inventory, self.ledger, self.archive, private, markers, open_file, state
        )
        self.scanner = Scanner(
            settings,
            context,
            access,
            inventory,
            self.ledger,
            self.names,
            private,
            markers,
            self.archive,
            is_ours,
        )
        self.poller = Poller(
            settings, context, access, inventory, self.scanner, self.ledger, self._before, self._after
        )
        self.reader = Reader(context, access, self.names, self.disposal, self.poller)
        self._settings = settings
        self._context = context
        self._access = access
        self._prepare = prepare

    def _key_of(self, name: str) -> str | None:
        return self.names.key(self.reader.public_name(name))

    async def _before(self) -> None:
        await self._prepare()
        self.inventory.altered |= dict.fromkeys(self.archive.wanted)

    async def _after(self) -> None:
        strays, self.scanner.stray_markers = self.scanner.stray_markers - self.inventory.taken, set()
        for name in strays if self._settings.after != "keep" else ():
            with suppress(OSError):
                if isinstance(found := await self._access.look(self._settings.path_of(name)), FileInfo):
                    await self.disposal.dispose_of_stray(name, found)
        with suppress(*STORAGE_ERRORS):  # A failure only delays the expiry.
            while self._context.share.is_first and await self.archive.expire() and self._context.once:
                self._context.status.progress += 1
