"""The entries of a zip archive."""

import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, cast

from connectors.parts import _streams
from connectors.parts._entries import Entry
from connectors.parts._errors import PartsError, damaged, truncated
from connectors.parts._streams import Chunks, OverBudgetError, Seekable

_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, ValueError, NotImplementedError)
_ENCRYPTED = 0x41
_SPANNING_MARK = 4  # Bytes that some programs write before the first entry.
_INDEX_PER_MEMBER = 256
_INDEX_ALLOWANCE = 256 * 1024


def zip_entries(file: Seekable, max_members: int) -> Iterator[Entry]:
    # `zipfile` holds the whole index before its entries can be counted.
    file.budget = _INDEX_ALLOWANCE + _INDEX_PER_MEMBER * max_members
    try:
        archive = zipfile.ZipFile(cast(IO[bytes], file))
    except OverBudgetError:
        cause = f"the zip index is too large for {max_members:,} members"
        raise PartsError(cause, "Raise parts.max_members, or send smaller archives.") from None
    except _DAMAGE:
        raise damaged("zip", "is truncated or damaged, or is not zip at all") from None
    finally:
        file.budget = None
    with archive:
        # A truncated archive may end in a nested zip, which `zipfile` would mistake for the whole.
        first = min((info.header_offset for info in archive.infolist()), default=archive.start_dir)
        if first > _SPANNING_MARK:
            raise damaged("zip", "is truncated, or has other data before it")
        # A damaged length in one entry of the index can hide the entries after it, without an error.
        if any(zipfile.stringCentralDir in info.comment + info.extra for info in archive.infolist()):  # type: ignore[attr-defined]
            raise damaged("zip")
        for info in archive.infolist():
            is_folder = info.filename.endswith(("/", "\\")) and not info.file_size
            is_link = stat.S_ISLNK(info.external_attr >> 16)
            _check_header(archive, info)
            yield Entry(info.filename, None if is_folder else _content(archive, info), is_link)


def _check_header(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> None:
    """Compares the name's two copies, since no checksum covers it. A damaged name could pass for litter."""
    if _refusal(info) is None:
        try:
            archive.open(info).close()
        except _DAMAGE:
            raise damaged("zip") from None


def _refusal(info: zipfile.ZipInfo) -> PartsError | None:
    if info.flag_bits & _ENCRYPTED:
        return PartsError("it is encrypted", "Have it sent without a password.")
    # Of bzip2 and LZMA, `zipfile` would unpack any amount in one call.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        cause = f"zip's compression method {info.compress_type} is not supported"
        return PartsError(cause, "Have it packed with Deflate, the usual method.")
    return None


def _content(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Chunks:
    if refusal := _refusal(info):
        raise refusal
    size = 0
    try:
        with archive.open(info) as content:
            while chunk := content.read(_streams.CHUNK):
                size += len(chunk)
                yield chunk
    except _DAMAGE:
        raise damaged("zip") from None
    if size != info.file_size:
        raise truncated("zip")
