"""Checks a member's encoding, and gives the splitters ASCII-compatible bytes."""

import codecs
import re
from itertools import chain

from connectors.parts._errors import PartsError
from connectors.parts._streams import Chunks

_ASCII = bytes(range(128))
_MARKS = {
    "utf-8": {codecs.BOM_UTF8: "utf-8"},
    "utf-16": {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"},
    "utf-32": {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF32_BE: "utf-32-be"},
}
_MARKS |= {name: {mark: name} for marks in _MARKS.values() for mark, name in marks.items()}


def peeked(chunks: Chunks, size: int) -> tuple[bytes, Chunks]:
    """The first `size` bytes, and all the chunks."""
    head = b""
    while len(head) < size and (chunk := next(chunks, None)) is not None:
        head += chunk
    return head[:size], chain([head], chunks)


class Text:
    def __init__(self, chunks: Chunks, encoding: str | None, *, as_utf8: bool = False) -> None:
        self._encoding = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
        head, chunks = peeked(chunks, 4)
        marks = _MARKS.get(self._encoding, {})
        mark = next(filter(head.startswith, marks), b"")
        self._encoding = marks.get(mark, self._encoding)
        self._is_ascii_based = _is_ascii_based(self._encoding)
        self._is_converted = self._encoding != "utf-8" and (as_utf8 or not self._is_ascii_based)
        if self._is_ascii_based and b"\0" in head[:2]:  # UTF-16 would pass as valid, and be split wrongly.
            raise self._undecodable(line=1)
        self.chunks = self._checked(chain([next(chunks)[len(mark) :]], chunks))
        """The text without a byte order mark. All valid text is yielded before a decoding error is raised."""

    @property
    def charset(self) -> str:
        """The encoding as HTTP spells it."""
        name = self._encoding.replace("cp125", "windows-125").replace("iso8859", "iso-8859")
        return re.sub(r"-(?=[lb]e$)", "", name).replace("euc_", "euc-")

    def restored(self, records: list[bytes]) -> list[bytes]:
        """The records in the member's original encoding."""
        return [each.decode().encode(self._encoding) for each in records] if self._is_converted else records

    def _checked(self, chunks: Chunks) -> Chunks:
        decoder = codecs.getincrementaldecoder(self._encoding)()
        for chunk in chain(filter(None, chunks), [b""]):
            state = decoder.getstate()
            if self._is_ascii_based and not state[0] and chunk.isascii():
                yield chunk
                continue
            try:
                text = decoder.decode(chunk, final=not chunk)
                checked = text.encode() if self._is_converted else chunk
            except UnicodeDecodeError as error:
                valid = chunk[: max(len(chunk) - len(error.object) + error.start, 0)]
                decoder.setstate(state)
                decoder.errors = "replace"
                yield decoder.decode(valid).encode() if self._is_converted else valid
                raise self._undecodable() from None
            except UnicodeError:
                raise self._undecodable() from None
            yield checked

    def _undecodable(self, line: int | None = None) -> PartsError:
        remedy = 'Set parts.encoding to its own, such as "cp1252" or "utf-16". An archive needs parts.unpack.'
        return PartsError(f"the text is not {self.charset}", remedy, line=line)


def _is_ascii_based(encoding: str) -> bool:
    try:
        return _ASCII.decode(encoding) == _ASCII.decode("ascii")
    except UnicodeError:
        return False
