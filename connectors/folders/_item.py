"""One file that has been handed to the pump."""

import hashlib
import json
import posixpath
from collections.abc import Callable
from functools import cached_property
from typing import Protocol

from connectors.contract import Context, Message, Oversize, RawItem
from connectors.folders._access import OUTAGES, cause_of
from connectors.folders._disposal import Disposal, Settlement
from connectors.folders._entry import Entry
from connectors.folders._inventory import Inventory
from connectors.folders._open_file import OpenFile
from connectors.folders._settings import FolderSettings
from gateway_client import MEMORY_GUARD, TemplateError

_RETRY_AFTER_413 = 300
_PUT_OFF_FOR = 300


class Owner(Protocol):
    """What an item needs of the `Reader` that made it."""

    settings: FolderSettings
    context: Context
    inventory: Inventory
    disposal: Disposal

    def on_settling(self, item: "FileItem") -> None: ...

    def on_close(self, item: "FileItem") -> None: ...


def identity_of(settings: FolderSettings, name: str, entry: Entry) -> str:
    mtime = entry.mtime_ns // 10**9 if settings.mtime_resolution == "second" else entry.mtime_ns
    return f"{settings.root}/{name}:{mtime}:{entry.size}{entry.tag and ':'}{entry.tag}"


def over_ceiling(size: int, ceiling: int) -> str:
    if size > MEMORY_GUARD:
        remedy = 'split the file, remove it, or set source.oversize = "reference"'
        return f"{size} bytes, over the fixed limit of 128 MiB; {remedy}"
    return f"{size} bytes, over the ceiling of {ceiling}; raise the flow's, or remove the file"


class FileItem(RawItem):
    def __init__(self, owner: Owner, entry: Entry, file: OpenFile, public_name: str, identity: str) -> None:
        self.entry = entry
        self.public_name = public_name
        self.is_reference = file.is_reference
        self.body = file.body
        """None if the file is over the ceiling, or streamed."""
        self.read = file.read if file.is_streamed else None
        if self.is_reference:
            path = posixpath.join(owner.settings.location, entry.name)
            fields = {"path": path, "size": entry.size, "mtime": entry.mtime_ns // 10**9}
            self.body = json.dumps({**fields, "sha256": file.digest}).encode()
        super().__init__(identity, entry.size if self.body is None else len(self.body))
        self.wants_reference = False
        """True if the sink found the file too large, and a reference is to be sent instead."""
        self.has_templates = owner.disposal.has_templates
        self.oversize = Oversize.HOLD if owner.settings.oversize == "hold" else Oversize.PASS_OVER
        self._owner = owner
        self._file = file
        self._move_to: str | None = None
        self._settlement: Settlement | None = None
        self._is_open = True

    @cached_property
    def fingerprint(self) -> str:
        """Uses the content, not the ctime: a chmod must not make a new message, and a rewrite must."""
        digest = self._file.digest if self.body is None else hashlib.sha256(self.body).hexdigest()
        return f"{self.identity}:{self._file.inode}:{digest}"

    @property
    def former_fingerprint(self) -> str:
        return f"{self.identity}:{self._file.inode}:{self._file.info.ctime_ns}:{self.is_reference}"

    async def watch(self) -> None:
        """Withdraws the item if its file has changed or gone, or now fits under a raised ceiling."""
        reason = None
        try:
            if not self._settlement and await self._file.has_changed():
                reason = "the file has changed, and is read afresh"
        except OUTAGES:
            return
        except FileNotFoundError:
            reason = "the file was removed"
        except Exception as error:
            reason = f"the file cannot be compared ({cause_of(error)}), and is read afresh"
        if self._settlement or not self._is_open:
            return
        if reason:
            self._withdraw_and_rescan(reason, self.entry.name)
        elif self.body is None and not self.read and self.size <= self._owner.context.sink.ceiling:
            self._owner.inventory.backlog.put(self.entry)
            self.drop("the ceiling was raised, so the file is read now")

    def on_pickup(self, message: Message, correlation: str, connector: str) -> str | None:
        try:
            self._move_to = self._owner.disposal.folder_for(message, correlation, connector)
        except TemplateError as error:
            return f"source.move_to: {error}"
        return None

    def put_off(self, reason: str) -> Callable[[], None]:
        self._pass_over(f"{reason}; it is tried again within five minutes", _PUT_OFF_FOR)
        return self._owner.inventory.retry_deferred

    def too_large(self) -> Oversize:
        owner = self._owner
        if owner.settings.oversize == "hold":
            return Oversize.HOLD
        if owner.settings.oversize == "reference" and not self.is_reference:
            self.wants_reference = True
            owner.inventory.backlog.put(self.entry)
            self.close()
        elif self.size > (ceiling := owner.context.sink.ceiling):
            self._pass_over(over_ceiling(self.size, ceiling))
        else:
            self._pass_over("too large for the door; it is tried again every five minutes", _RETRY_AFTER_413)
        return Oversize.PASS_OVER

    def leave(self, reason: str) -> bool:
        self._pass_over(reason)
        return True

    def set_aside(self) -> bool:
        if self._settlement:
            self._settlement.leave_in_place()  # Already accepted: only its removal keeps failing.
            self.close()
        else:
            self._pass_over(
                "passed over by an operator, until it changes, the ceiling does, or `doorstep retry`"
            )
        return True

    async def settle_at_source(self) -> None:
        if not self._settlement:
            self._settlement = Settlement(
                self._owner.disposal,
                self._file,
                self.entry.name,
                self.public_name,
                self.identity,
                self._move_to,
            )
            self._owner.on_settling(self)
        if await self._settlement.carry_out():
            self.close()
        else:
            self._withdraw_and_rescan("the file changed while it was on its way", self._settlement.name)

    def drop(self, reason: str) -> None:
        if not self._settlement:
            self.close()
            self.withdraw(reason)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._file.close()
            if self._settlement:
                self._settlement.close()
            self._owner.on_close(self)

    def _withdraw_and_rescan(self, reason: str, name: str) -> None:
        self.close()
        self._owner.inventory.look_again(name)
        self.withdraw(reason)

    def _pass_over(self, reason: str, seconds: float = float("inf")) -> None:
        self._owner.inventory.defer(self.entry, self._file.info.version, reason, seconds)
        self.close()
