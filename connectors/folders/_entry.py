"""A file in the backlog, and a compact form of it, so that a million fit in memory."""

import pickle
from functools import lru_cache
from typing import NamedTuple, NewType

from connectors.contract import FileInfo, Version

_ORDER_BYTES = 9
_ORDER_ZERO = 256**_ORDER_BYTES // 2
"""Times more than 70,000 years from now count as equal."""
_PICKLE_PROTOCOL = 3
"""The most compact for small values: later protocols add framing."""

Packed = NewType("Packed", bytes)
"""An `Entry` in a third of the memory. Packed entries sort as entries do: by order, and then by name."""


class Entry(NamedTuple):
    order: int
    name: str
    mtime_ns: int
    size: int
    ripe_at: float
    """When the file will have been unchanged for long enough to read, on the monotonic clock."""
    ctime_ns: int
    tag: str
    restarts: int = 0
    """How many times in a row its wait restarted because only the ctime had changed."""

    @property
    def version(self) -> Version:
        return self.mtime_ns, self.size, self.tag

    @property
    def info(self) -> FileInfo:
        return FileInfo(self.mtime_ns, self.size, self.tag, self.ctime_ns)


def pack(entry: Entry) -> Packed:
    order = min(max(int(entry.order) + _ORDER_ZERO, 0), 2 * _ORDER_ZERO - 1).to_bytes(_ORDER_BYTES)
    name, rest = entry.name.encode(errors="surrogatepass"), pickle.dumps(entry[2:], protocol=_PICKLE_PROTOCOL)
    return Packed(b"%b%b\0%b" % (order, name, rest))


@lru_cache(maxsize=4)  # The head of the line is unpacked repeatedly.
def unpack(packed: Packed) -> Entry:
    name, _, rest = packed[_ORDER_BYTES:].partition(b"\0")
    order = int.from_bytes(packed[:_ORDER_BYTES]) - _ORDER_ZERO
    return Entry._make((order, name.decode(errors="surrogatepass"), *pickle.loads(rest)))
