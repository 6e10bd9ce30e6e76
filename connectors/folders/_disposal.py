"""What becomes of an accepted file and its marker: they are kept, deleted or moved."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass

from connectors.contract import FileInfo
from connectors.folders._archive import Archive
from connectors.folders._inventory import Inventory
from connectors.folders._ledger import Ledger
from connectors.folders._markers import Markers
from connectors.folders._open_file import Destination, OpenFile
from connectors.folders._private import PrivateNames
from connectors.folders._settings import FolderSettings
from gateway_client import Message
from gateway_client.template import TemplateError, Values


@dataclass
class Disposal:
    settings: FolderSettings
    inventory: Inventory
    ledger: Ledger
    archive: Archive
    private: PrivateNames
    markers: Markers
    open_file: Callable[[str, FileInfo], OpenFile]
    """Opens a file by its name."""
    state: str | None
    """The state directory, if the folder is on this machine."""

    def __post_init__(self) -> None:
        self.has_templates = bool(self.settings.archive and self.settings.archive.template.names)

    def folder_for(self, message: Message, correlation: str, connector: str) -> str:
        """Where `move_to` puts this file. Raises `TemplateError`."""
        settings = self.settings
        folder = settings.archive_folder(Values(message, correlation, connector).of)
        if folder == posixpath.normpath(settings.path_of("")):
            raise TemplateError("its values would move it into the directory being polled")
        if self.state and _is_below(folder, self.state) and not _is_below(settings.archive_base, self.state):
            raise TemplateError("its values would move it into the state directory")
        if settings.would_scan(folder):
            raise TemplateError("its values would move it into a folder that is read")
        return folder

    def destination(self, public_name: str, folder: str | None) -> Destination | None:
        """Where to move a file, if anywhere. Without `folder`, that is `settings.unsorted`."""
        if not self.settings.archive:
            return None
        base = self.settings.archive_base
        return Destination(base, folder or self.settings.unsorted, posixpath.basename(public_name))

    async def dispose_of_stray(self, name: str, found: FileInfo) -> None:
        """Disposes of a marker that a crash left under its private name."""
        file, destination = (
            self.open_file(name, found),
            self.destination(self.private.public_name(name), None),
        )
        await file.claim_and_dispose(file.path, destination)
        self.archive.note(file.placed)
        self.private.forget(name)


class Settlement:
    """Settles one file. After a failure, the next call resumes where this one stopped."""

    def __init__(
        self,
        disposal: Disposal,
        file: OpenFile,
        name: str,
        public_name: str,
        identity: str,
        folder: str | None,
    ) -> None:
        self._disposal = disposal
        self._file = file
        self._first_name = name
        self._public_name = public_name
        self._identity = identity
        self._folder = folder
        self._private_names: list[str] = []
        self._marker: tuple[str, OpenFile] | None = None
        self._is_marker_claimed = False

    @property
    def name(self) -> str:
        """The file's current name: private once it has been renamed."""
        is_renamed = self._private_names and self._file.path.endswith(self._private_names[0])
        return self._private_names[0] if is_renamed else self._first_name

    async def carry_out(self) -> bool:
        """Keeps, deletes or moves the file. False if it is no longer the version that was sent."""
        disposal, file, settings = self._disposal, self._file, self._disposal.settings
        if disposal.archive.is_wanted(self._first_name):
            disposal.archive.was_resent(self._first_name)
            return True
        # A reference is worth nothing without its file, so that file stays.
        if settings.after == "keep" or file.is_reference:
            if can_be_kept := await file.can_be_kept():
                self.leave_in_place()
            return can_be_kept
        private = settings.path_of(
            self._private_names[0] if self._private_names else self._name_privately(self._first_name)
        )
        destination = disposal.destination(self._public_name, self._folder)
        if not settings.marker:
            is_done = await file.claim_and_dispose(private, destination)
        elif is_done := await file.claim(private):
            is_done = await self._with_marker(destination)
        if destination:
            disposal.archive.note(file.placed, self._public_name, self._identity)
        for name in self._private_names:
            if is_done or name != self.name:
                disposal.private.forget(name)
        return is_done

    def leave_in_place(self) -> None:
        self._disposal.ledger.remember(self.name, self._file.info.version)

    def close(self) -> None:
        if self._private_names:
            self._disposal.inventory.free(set(self._private_names))

    async def _with_marker(self, destination: Destination | None) -> bool:
        """Disposes of a file and its marker.

        If the file was renamed, the marker is claimed first, so that a crash leaves neither name behind.
        """
        is_renamed = self.name != self._public_name
        if is_renamed:
            await self._claim_marker()
        if not await self._file.dispose(destination):
            return False
        await self._claim_marker()
        if self._marker:
            name, marker = self._marker
            await marker.dispose(self._disposal.destination(name, self._folder))
            self._disposal.archive.note(marker.placed)
        return True

    async def _claim_marker(self) -> None:
        disposal = self._disposal
        if self._is_marker_claimed:
            return
        if not self._marker and (found := await disposal.markers.to_settle(self._public_name)):
            self._marker = found[0], disposal.open_file(*found)
            self._name_privately(found[0])
        if self._marker and not await self._marker[1].claim(
            disposal.settings.path_of(self._private_names[1])
        ):
            self._marker = None
        self._is_marker_claimed = True

    def _name_privately(self, name: str) -> str:
        self._private_names.append(private := self._disposal.private.new(name))
        self._disposal.inventory.taken.add(private)
        return private


def _is_below(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
