"""gzip, bzip2 and xz. The standard library's bzip2 and xz files stop silently at a damaged second stream."""

import zlib
from collections.abc import Callable
from typing import Protocol

from connectors.parts import _streams
from connectors.parts._errors import PartsError, damaged, truncated
from connectors.parts._kinds import Compression
from connectors.parts._streams import Chunks

_XZ_MEMORY = 80 * 1024 * 1024  # Enough for `xz -9`.


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int) -> bytes: ...


class _Gzip:
    """Keeps its unconsumed input, as the bzip2 and xz decompressors do."""

    def __init__(self) -> None:
        self._inflater = zlib.decompressobj(16 + zlib.MAX_WBITS)

    @property
    def eof(self) -> bool:
        return self._inflater.eof

    @property
    def unused_data(self) -> bytes:
        return self._inflater.unused_data

    def decompress(self, data: bytes, max_length: int) -> bytes:
        return self._inflater.decompress(self._inflater.unconsumed_tail + data, max_length)


def decompressed(chunks: Chunks, kind: Compression) -> Chunks:
    """Decompresses one stream or several concatenated ones, which may be padded with zeros."""
    begin, failure = _codec(kind)
    decompressor, has_output = begin(), False
    for data in chunks:
        while True:
            if decompressor.eof:
                if not (data := data.lstrip(b"\0")):
                    break
                decompressor = begin()
            try:
                output = decompressor.decompress(data, _streams.CHUNK)
            except failure as error:
                raise _explained(error, kind, has_output) from None
            data = decompressor.unused_data if decompressor.eof else b""
            if output:
                has_output = True
                yield output
            elif not decompressor.eof:
                break
    if not decompressor.eof:
        raise truncated(kind)


def _codec(kind: Compression) -> tuple[Callable[[], _Decompressor], type[Exception]]:
    if kind == "bzip2":
        import bz2

        return bz2.BZ2Decompressor, OSError
    if kind == "xz":
        import lzma

        return lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ, _XZ_MEMORY), lzma.LZMAError
    return _Gzip, zlib.error


def _explained(error: Exception, kind: Compression, has_output: bool) -> PartsError:
    if "Memory usage limit" in str(error):
        return PartsError("the xz dictionary is over 64 MiB", "Compress it with one of xz's presets.")
    return damaged(kind) if has_output else damaged(kind, f"is damaged, or is not {kind} at all")
