"""One pass over the folder and its subfolders."""

import asyncio
import posixpath
import time
from collections.abc import Callable, Mapping
from contextlib import aclosing

from connectors.contract import FileInfo, Found, Subfolder, Version
from connectors.folders._access import OUTAGES, Access, together
from connectors.folders._settings import FolderSettings

DEEPEST = 32
_FOLDERS_AT_ONCE = 64


class LimitError(OSError):
    """The text has the remedy."""


class Listing:
    """Names are paths below the root. The root itself is named ""."""

    def __init__(
        self,
        access: Access,
        settings: FolderSettings,
        kept: Mapping[str, Version],
        why_not_entered: Callable[[str], str | None],
        on_page: Callable[[], None],
    ) -> None:
        self.names: set[str] = set()
        """The names of all entries except folders."""
        self.told: dict[str, Found] = {}
        """The details that came with the listing, by name. Unchanged files in the ledger are left out."""
        self.tells_all = True
        """False if some names came without details, so only a `look` can show a change in a kept file."""
        self.folders = [""]
        self.not_entered: dict[str, str] = {}
        self.failed: dict[str, Exception] = {}
        """Subfolders that could not be fully listed. Their files must not be taken to be gone."""
        self._access = access
        self._settings = settings
        self._kept = kept
        self._why_not_entered = why_not_entered
        self._on_page = on_page
        self._deadline = time.monotonic() + settings.listing_timeout

    async def walk(self) -> None:
        done = 0
        while batch := self.folders[done : done + _FOLDERS_AT_ONCE]:
            await together(list(map(self._list, batch)))
            done += len(batch)

    def shows_gone(self, name: str) -> bool:
        """Whether an unlisted name is really gone: true if all folders above it were listed."""
        while self.failed and (name := posixpath.dirname(name).lstrip("/")):
            if name in self.failed:
                return False
        return True

    async def _list(self, folder: str) -> None:
        try:
            async with aclosing(self._access.list(self._settings.path_of(folder))) as pages:
                async for page in pages:
                    self._note(f"{folder}/" if folder else "", page)
                    self._check_limits()
                    self._on_page()
                    await asyncio.sleep(0)
        except (*OUTAGES, LimitError):
            raise
        except Exception as error:
            if not folder:
                raise
            if not isinstance(error, FileNotFoundError):
                self.failed[folder] = error

    def _note(self, prefix: str, page: Mapping[str, Found | None]) -> None:
        if prefix:
            page = {prefix + name: found for name, found in page.items()}
        if not any(found is not None for found in page.values()):
            self.names.update(page)
            self.tells_all &= not page
            return
        for name, found in page.items():
            if found is None:
                self.tells_all = False
            elif isinstance(found, Subfolder):
                self._note_subfolder(name.removesuffix("/"))
                continue
            elif not (isinstance(found, FileInfo) and self._kept.get(name) == found.version):
                self.told[name] = found
            self.names.add(name)

    def _note_subfolder(self, folder: str) -> None:
        if reason := self._why_not_entered(folder):
            self.not_entered[folder] = reason
        elif folder.count("/") >= DEEPEST:
            self.failed[folder] = LimitError(f"it is over {DEEPEST} folders deep; move its files up")
        else:
            self.folders.append(folder)

    def _check_limits(self) -> None:
        settings = self._settings
        if len(self.names) + len(self.folders) + len(self.not_entered) - 1 > settings.max_entries:
            raise LimitError(
                f"it has over {settings.max_entries} entries; clear it, or raise source.max_entries"
            )
        if time.monotonic() > self._deadline:
            limit = settings.listing_timeout
            raise LimitError(f"listing it takes over {limit:g} s; clear it, or raise source.listing_timeout")
