"""The stages of `doorstep check` for a folder on a server."""

import os
import posixpath
from collections.abc import AsyncIterator
from contextlib import aclosing

from connectors.contract import CredentialError, FileInfo, HostKeyError, Removal, SettingError, Stage, Verdict
from connectors.folders._access import OUTAGES, Access, CertificateError, cause_of
from connectors.folders._private import PREFIX
from connectors.folders._settings import FolderSettings

_HOW = {
    Removal.RENAME: "a file is renamed, compared with what was sent, and only then removed",
    Removal.CONDITIONAL: "the server removes a file only if it is still the one that was sent",
}


async def safe_removal(access: Access, settings: FolderSettings, *, names_are_unique: bool) -> Removal:
    """The server's kind of removal. Raises `SettingError` if `source.after` cannot be carried out safely."""
    removal = await access.call(access.folder.removal, settings.path_of(""))
    if removal is Removal.NEITHER and not names_are_unique:
        raise _unsafe_removal(settings)
    await _refuse_archive_loop(access, settings)
    return removal


def _unsafe_removal(settings: FolderSettings) -> SettingError:
    return SettingError(
        f"cannot {settings.after} files safely: this account can neither rename one nor delete it on "
        "condition, so a version that replaces it at that moment would be lost",
        'If no producer writes to a name twice, set names_are_unique = true. If one may, set after = "keep".',
        key="source.after",
    )


async def _refuse_archive_loop(access: Access, settings: FolderSettings) -> None:
    """A link or another spelling can make `move_to` a scanned folder, whose files are resent for ever."""
    if not settings.archive:
        return
    written = settings.archive_base, posixpath.normpath(settings.path_of(""))
    try:
        real = [await access.call(access.folder.real_path, path) for path in written]
    except OUTAGES:
        raise
    except OSError:
        return  # The archive does not exist yet, or the server cannot resolve paths.
    # Many servers ignore case, and there is no way to ask, so assume that this one does.
    below = posixpath.relpath(*(posixpath.join("/", path.casefold()) for path in real))
    as_written = posixpath.relpath(*(posixpath.join("/", path) for path in written))
    is_another = below != as_written.casefold() or (below == ".") != (as_written == ".")
    if is_another and settings.would_scan(settings.path_of(below)):
        raise SettingError(
            f"is moved into itself: {settings.archive_base} is {real[0]}, which is read",
            "Choose another move_to. If it lies below path, spell it as path is spelt, with no link.",
            key="source.move_to",
        )


def probe_name() -> str:
    """A hidden name that is not a private name, so that no daemon sends the file."""
    return f"{PREFIX}probe-{os.urandom(4).hex()}"


async def login_stages(access: Access, settings: FolderSettings) -> list[Stage]:
    """The stages of connecting and logging in, up to the first that fails."""
    proof = access.folder.proof
    stages = [
        Stage("reachable", Verdict.PASSED, settings.location),
        *[Stage(proof, Verdict.PASSED)] * bool(proof),
    ]
    try:
        await access.call(access.folder.connect)
    except HostKeyError as error:
        return [stages[0], Stage(proof, Verdict.DENIED, str(error))]
    except CertificateError as error:
        return [stages[0], Stage(proof, Verdict.FAILED, str(error))]
    except CredentialError as error:
        return [*stages, Stage("login", Verdict.DENIED, str(error))]
    except Exception as error:
        detail = f"{settings.location}: {cause_of(error)}"
        return [Stage("reachable", Verdict.FAILED, detail, "Correct the host and port, or try later.")]
    return [*stages, Stage("login", Verdict.PASSED)]


async def read_stage(access: Access, name: str, path: str, info: FileInfo) -> Stage:
    try:
        async with aclosing(access.read(path, info)) as chunks:
            await anext(chunks, None)
    except FileNotFoundError:
        return Stage("read", Verdict.SKIPPED, f"{name} has just gone")
    except Exception as error:
        return Stage("read", Verdict.FAILED, f"{name}: {cause_of(error)}", "Let this account read the files.")
    return Stage("read", Verdict.PASSED, name)


async def removal_stages(
    access: Access, settings: FolderSettings, *, names_are_unique: bool
) -> AsyncIterator[Stage]:
    """Tests removal on an empty, hidden file of its own, and touches no other."""
    if settings.after == "keep":
        yield Stage("remove", Verdict.SKIPPED, "files are kept")
        return
    folder, path = access.folder, settings.path_of(probe_name())
    try:
        removal = await safe_removal(access, settings, names_are_unique=names_are_unique)
        how = _HOW.get(
            removal, "it can neither rename nor delete on condition, so this rests on names_are_unique"
        )
        try:
            await access.call(folder.write, path, b"")
        except OSError as error:
            yield Stage(
                "remove",
                Verdict.WARNING,
                f"not tried, since no file could be written ({cause_of(error)}); {how}",
            )
            return
        await access.call(folder.remove, path)
        yield Stage("remove", Verdict.PASSED, how)
    except SettingError as error:
        yield Stage("remove", Verdict.FAILED, f"it {error.cause}", error.remedy)
    except Exception as error:
        remedy = 'Let this account remove files there, or set after = "keep".'
        yield Stage("remove", Verdict.FAILED, f"{path}: {cause_of(error)}", remedy)
