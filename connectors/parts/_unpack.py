"""Walks an archive and the archives nested in it, within the limits."""

import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from connectors.parts._decompress import decompressed
from connectors.parts._entries import Entry, member_name
from connectors.parts._errors import PartsError, within
from connectors.parts._kinds import Packing, packing_of
from connectors.parts._settings import PartsSettings
from connectors.parts._streams import Chunks, Seekable

_ALWAYS_ALLOWED = 32 * 1024 * 1024


class Member(NamedTuple):
    name: str
    chunks: Chunks
    """Must be read to the end before the next member is requested."""


def members_of(parent: Seekable, name: str, packing: Packing, settings: PartsSettings) -> Iterator[Member]:
    """Reads the archive twice, first to check it: a checksum comes too late to hold records back."""
    for member in _Walk(parent, settings).members(name, packing):
        _read_through(member, count_lines=settings.split is not None)
    yield from _Walk(parent, settings).members(name, packing)


def _read_through(member: Member, count_lines: bool) -> None:
    line = 0
    with within(member.name):
        try:
            for chunk in member.chunks:
                if count_lines:
                    line = (line or 1) + chunk.count(b"\n")
        except PartsError as error:
            error.line = line or None
            raise


class _Walk:
    def __init__(self, parent: Seekable, settings: PartsSettings) -> None:
        self._parent = parent
        self._settings = settings
        self._allowed = max(_ALWAYS_ALLOWED, parent.size * settings.max_expansion)
        self._unpacked = 0
        self._entries = 0

    def members(self, name: str, packing: Packing) -> Iterator[Member]:
        # A container's own name is no part of its members' paths.
        path = "" if packing.container else name.rpartition("/")[2]
        return self._unpack(Member(path, self._parent.chunks()), packing, depth=1)

    def _unpack(self, member: Member, packing: Packing | None, depth: int) -> Iterator[Member]:
        if packing is None:
            yield member
            return
        path, chunks = member
        with within(path):
            if depth > self._settings.max_depth:
                cause = f"archives are nested more than {self._settings.max_depth} deep"
                raise PartsError(cause, "Raise parts.max_depth, or have it packed with fewer layers.")
            if packing.compression:
                chunks = self._counted(decompressed(chunks, packing.compression))
            if packing.container == "tar":
                from connectors.parts._tar import tar_entries

                inner = self._files(tar_entries(chunks), path)
            elif packing.container == "zip":
                inner = self._files(self._zip_entries(chunks, depth), path)
            else:
                inner = iter([Member(path[: -len(packing.ending)], chunks)])
            for each in inner:
                yield from self._unpack(each, packing_of(each.name), depth + 1)

    def _zip_entries(self, chunks: Chunks, depth: int) -> Iterator[Entry]:
        if depth == 1:
            yield from self._counted_entries(self._parent)
            return
        with tempfile.TemporaryFile() as copy:  # A zip's index is at its end.
            copy.writelines(chunks)
            yield from self._counted_entries(Seekable(copy))

    def _counted_entries(self, file: Seekable) -> Iterator[Entry]:
        from connectors.parts._zip import zip_entries

        for entry in zip_entries(file, self._settings.max_members):
            yield entry._replace(chunks=entry.chunks and self._counted(entry.chunks))

    def _files(self, entries: Iterator[Entry], archive: str) -> Iterator[Member]:
        for entry in entries:
            self._entries += 1
            if self._entries > self._settings.max_members:
                cause = f"the archive has more than {self._settings.max_members:,} members"
                raise PartsError(cause, "Raise parts.max_members, or send smaller archives.")
            if (name := member_name(entry, archive)) and entry.chunks:
                yield Member(name, entry.chunks)

    def _counted(self, chunks: Chunks) -> Chunks:
        for chunk in chunks:
            self._unpacked += len(chunk)
            if self._unpacked > self._allowed:
                cause = f"the archive expands to more than {self._settings.max_expansion:,} times its size"
                raise PartsError(cause, "If that is expected, raise parts.max_expansion.")
            yield chunk
