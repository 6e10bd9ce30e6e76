"""The entries of a tar archive, read front to back."""

import tarfile
from collections.abc import Iterator
from typing import IO, Self, cast

from connectors.parts._entries import Entry
from connectors.parts._errors import damaged, truncated
from connectors.parts._streams import Chunks, Forward, OverBudgetError

_LARGEST_HEADERS = 64 * 1024
_DAMAGE = (tarfile.TarError, OverBudgetError, ValueError, IndexError, RecursionError)


class _StrictHeader(tarfile.TarInfo):
    """Raises on a missing or damaged header, which `tarfile` would mistake for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except (tarfile.EmptyHeaderError, tarfile.TruncatedHeaderError):  # type: ignore[attr-defined]
            raise truncated("tar") from None
        except tarfile.HeaderError:
            raise tarfile.ReadError from None


def tar_entries(chunks: Chunks) -> Iterator[Entry]:
    file = Forward(chunks)
    for header in _headers(file):
        is_plain = header.isreg() and not header.issparse()
        content = _content(file, header.size) if is_plain else None
        yield Entry(header.name, content, is_special=not is_plain and not header.isdir())
    # Read to the end, to verify the compression's checksum and to find data hidden behind a zeroed header.
    while rest := file.read(_LARGEST_HEADERS):
        if rest.strip(b"\0"):
            raise damaged("tar", "goes on after its end")


def _headers(file: Forward) -> Iterator[tarfile.TarInfo]:
    try:
        file.budget = _LARGEST_HEADERS
        archive = tarfile.TarFile(
            fileobj=cast(IO[bytes], file), tarinfo=_StrictHeader, encoding="utf-8", errors="replace"
        )
        while header := archive.next():
            if header.size < 0:
                raise tarfile.ReadError
            # Both would grow with the archive.
            archive.members.clear()  # type: ignore[attr-defined]
            archive.pax_headers = {}
            yield header
            file.budget = _LARGEST_HEADERS
    except _DAMAGE:
        raise damaged("tar", "is truncated or damaged, or is not tar at all") from None
    file.budget = None


def _content(file: Forward, size: int) -> Chunks:
    end = file.tell() + size
    yield from file.take(size)
    if file.tell() < end:
        raise truncated("tar")
