"""The packets of SFTP version 3, as far as a folder needs them."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple, TypeAlias

PROTOCOL = 3
LARGEST_REQUEST = 34_000
"""The size that every server must accept. OpenSSH hangs up on a request that is too large."""
LARGEST_REPLY = 4 * 1024 * 1024
"""Only a listing can come near this size, from a server that does not page."""

_HEAD = struct.Struct(">IBI")
_UINT32, _UINT64 = struct.Struct(">I"), struct.Struct(">Q")
_HAS_SIZE, _HAS_OWNER, _HAS_MODE, _HAS_TIMES, _HAS_EXTRAS = 1, 2, 4, 8, 1 << 31

uint32, uint64 = _UINT32.pack, _UINT64.pack
NO_ATTRIBUTES = uint32(0)


class Kind(IntEnum):
    INIT = 1
    VERSION = 2
    OPEN = 3
    CLOSE = 4
    READ = 5
    WRITE = 6
    LSTAT = 7
    OPENDIR = 11
    READDIR = 12
    REMOVE = 13
    MKDIR = 14
    RMDIR = 15
    REALPATH = 16
    STAT = 17
    RENAME = 18
    STATUS = 101
    HANDLE = 102
    DATA = 103
    NAME = 104
    ATTRS = 105


class Status(NamedTuple):
    code: int
    words: str


class Attributes(NamedTuple):
    """A server may omit any of these."""

    size: int | None
    mode: int
    mtime: int


Content: TypeAlias = Status | Attributes | list[tuple[bytes, Attributes]] | bytes


class Reply(NamedTuple):
    kind: int
    number: int
    """The id of the request. In a VERSION reply, the protocol's version instead."""
    content: Content


class ProtocolError(ConnectionError):
    pass


def string(value: bytes) -> bytes:
    return uint32(len(value)) + value


def request(kind: Kind, number: int, fields: bytes) -> bytes:
    return _HEAD.pack(len(fields) + 5, kind, number) + fields


class Parser:
    """Splits a byte stream into replies. It cannot be used again after a `ProtocolError`."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Reply]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _HEAD.size:
            length, kind, number = _HEAD.unpack_from(buffer)
            if not 5 <= length <= LARGEST_REPLY:
                raise ProtocolError(
                    f"it sent something other than an SFTP reply of up to {LARGEST_REPLY >> 20} MiB; see "
                    "that the account's login scripts print nothing"
                )
            if len(buffer) < (end := length + 4):
                return
            fields = _Fields(bytes(buffer[_HEAD.size : end]))
            del buffer[:end]
            try:
                content = fields.content(kind)
            except struct.error:
                raise ProtocolError("it sent an SFTP reply that is cut short") from None
            yield Reply(kind, number, content)


class _Fields:
    """Reading past the end raises `struct.error`. Trailing bytes are for later versions, and are ignored."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def content(self, kind: int) -> Content:
        match kind:
            case Kind.STATUS:
                code = self._number()
                # Some servers send the code alone.
                words = self._string() if self._at < len(self._data) else b""
                return Status(code, words[:200].decode(errors="replace"))
            case Kind.HANDLE | Kind.DATA:
                return self._string()
            case Kind.ATTRS:
                return self._attributes()
            case Kind.NAME:
                return [self._name() for _ in range(self._number())]
            case Kind.VERSION:
                return b""
        raise ProtocolError(f"it sent an SFTP reply of the unknown kind {kind}")

    def _number(self, form: struct.Struct = _UINT32) -> int:
        number: int = form.unpack_from(self._data, self._at)[0]
        self._at += form.size
        return number

    def _string(self) -> bytes:
        length = self._number()
        start, self._at = self._at, self._at + length
        if self._at > len(self._data):
            raise struct.error
        return self._data[start : self._at]

    def _name(self) -> tuple[bytes, Attributes]:
        name, _as_ls_shows_it = self._string(), self._string()
        return name, self._attributes()

    def _attributes(self) -> Attributes:
        flags = self._number()
        size = self._number(_UINT64) if flags & _HAS_SIZE else None
        if flags & _HAS_OWNER:
            self._number(_UINT64)
        mode = self._number() if flags & _HAS_MODE else 0
        _atime, mtime = (self._number(), self._number()) if flags & _HAS_TIMES else (0, 0)
        for _ in range(2 * self._number() if flags & _HAS_EXTRAS else 0):
            self._string()
        return Attributes(size, mode, mtime)
