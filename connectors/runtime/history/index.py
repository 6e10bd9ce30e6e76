"""The index of one file of the archive, which spares a look-up from decompressing that file.

It has a header, the sorted hashes of the words in the file, the folder that its names have in common, and the
names below that folder, newest first. A look-up by name reads only a few pages of it. A glob reads the names.
"""

import mmap
import os
import re
import struct
import time
from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO
from zlib import adler32, crc32

from connectors.runtime.history.names import TEXT, Glob, names_in

_HEADER = struct.Struct("=QQQ")
"""The magic number, the size of the hashes, and the size of the names."""
_FORMAT = 0xD005_7E90_0000_0001
"""In native byte order, like the hashes, so an index from a machine with another order is rejected."""
_SLICE = 128 * 1024
"""Indexing holds the GIL, so it works in slices that take about a millisecond each."""
_NAMED = re.compile(rb'"(?:correlation|identity|parent|detail)' + TEXT)
_SEPARATORS = bytes.maketrans(b":#@~", b"////")


def hashes_of(text: bytes) -> list[int]:
    """A hash of each distinct word. Words end at `/`, `:`, `#`, `@` and `~`."""
    return [crc32(word) << 32 | adler32(word) for word in {*text.translate(_SEPARATORS).split(b"/")} if word]


def hashes_in(lines: bytes) -> list[int]:
    """Hashes of the words by which the messages in these lines can be looked up."""
    return hashes_of(b"/".join(_NAMED.findall(lines)))


def index_of(lines: bytes) -> bytes:
    hashes: set[int] = set()
    names: list[str] = []
    for piece in slices(lines, _SLICE):
        hashes.update(hashes_in(piece))
        names += names_in(piece)
        time.sleep(0)
    names = [name for name in dict.fromkeys(reversed(names)) if name]
    start = os.path.commonprefix(names)  # noqa: RUF071
    folder = start[: start.rfind("/") + 1]
    text = "\n".join([folder, *(name[len(folder) :] for name in names)]).encode(errors="surrogateescape")
    packed = array("Q", sorted(hashes)).tobytes()
    return _HEADER.pack(_FORMAT, len(packed), len(text)) + packed + text


def may_have(index: Path, wanted: Collection[Collection[int]], any_of: set[int]) -> bool:
    """Whether the index has every hash of some set in `wanted`, or one hash of `any_of`.

    True if the index is missing or damaged, since the file itself must then be searched.
    """
    with suppress(OSError, ValueError), index.open("rb") as file:
        size = _size_of_hashes(file)
        with (
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
            memoryview(mapped)[_HEADER.size : _HEADER.size + size].cast("Q") as hashes,
        ):

            def has(value: int) -> bool:
                place = bisect_left(hashes, value)
                return place < len(hashes) and hashes[place] == value

            if any(all(map(has, each)) for each in wanted):
                return True
            is_few = len(any_of) < len(hashes) // 32
            return any(map(has, any_of)) if is_few else not any_of.isdisjoint(hashes)
    return True


def matching(index: Path, glob: Glob) -> Iterable[str] | None:
    """The indexed names that match, newest first. None if the index is missing or damaged."""
    try:
        with index.open("rb") as file:
            file.seek(_HEADER.size + _size_of_hashes(file))
            text = file.read().decode(errors="surrogateescape")
    except (OSError, ValueError):
        return None
    if not all(literal in text for literal in glob.literals):
        return ()
    folder, _, names = text.partition("\n")
    if glob.has_folder:
        return glob.among(folder + names.replace("\n", f"\n{folder}"))
    return (folder + name for name in glob.among(names))


def slices(lines: bytes, size: int) -> Iterator[bytes]:
    """Cuts `lines` into slices of about `size` bytes, at line ends."""
    start = 0
    while start < len(lines):
        end = lines.find(b"\n", start + size) + 1 or len(lines)
        yield lines[start:end]
        start = end


def _size_of_hashes(file: BinaryIO) -> int:
    """Reads the header. Raises `ValueError` if the index is truncated or has another format."""
    form, hashes, names = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
    if form != _FORMAT or hashes % 8 or _HEADER.size + hashes + names != os.fstat(file.fileno()).st_size:
        raise ValueError
    return int(hashes)
