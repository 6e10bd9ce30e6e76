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
    """The file may keep its old name too."""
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
        # Another user's file, or a file system without links.
        if not os.path.lexists(target):
            os.rename(source, target)
            break
    return target


def _copy_across(source: str, destination: Destination) -> str:
    """The copy is whole and on disk before it gets its name, and before the original goes."""
    partial = f"{destination.folder}/.partial{os.path.basename(source)}"
    # One that a crash left may be a second name of a finished copy, so it is not written to.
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
