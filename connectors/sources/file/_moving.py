"""Gives a local file a place in the archive, without overwriting another."""

import errno
import os
import shutil
from contextlib import suppress

from connectors._sync import sync
from connectors.contract import FileInfo
from connectors.folders._open_file import Destination, Placed
from connectors.folders._private import free_names
from connectors.sources.file._local_folder import info_of


def place(source: str, info: FileInfo, destination: Destination) -> Placed:
    """Links, copies or renames the file into the archive. The caller removes `source` if it remains."""
    for folder in destination.folders_to_make():
        with suppress(FileExistsError):
            os.mkdir(folder)
    if destination.folder != destination.base and os.path.samefile(
        destination.folder, os.path.dirname(source)
    ):
        raise OSError(f"{destination.folder} is a link to the file's own folder; correct source.move_to")
    try:
        return Placed(_link(source, destination), info)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
    path = _copy_across(source, destination)
    return Placed(path, info_of(os.stat(path)))


def _link(source: str, destination: Destination) -> str:
    for name in free_names(destination.name):
        target = f"{destination.folder}/{name}"
        try:
            # Unlike a rename, a link fails when the name is taken.
            os.link(source, target, follow_symlinks=False)
            break
        except FileExistsError:
            if os.path.samestat(os.lstat(source), os.lstat(target)):
                break  # Placed before a crash.
            continue
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EMLINK):
                raise
        # No hard link is possible: the file is another user's, or the file system has none.
        if not os.path.lexists(target):
            os.rename(source, target)
            break
    return target


def _copy_across(source: str, destination: Destination) -> str:
    """Copies across file systems. The copy is synced before it is named, and before the original goes."""
    partial = f"{destination.folder}/.partial{os.path.basename(source)}"
    # A partial file left by a crash may be a hard link to a finished copy, so never write into it.
    _remove(partial)
    try:
        shutil.copy2(source, partial)
        sync(partial)
        target = _link(partial, destination)
        sync(destination.folder)
        return target
    finally:
        _remove(partial)


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
