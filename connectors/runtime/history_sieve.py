"""Picks the lines of the history that are worth parsing for one look-up."""

import re
from collections.abc import Collection, Iterable, Iterator

import orjson

from connectors.runtime.history_archive import Segment

_CORRELATION = re.compile(rb'"correlation": ?"([^"]*)"')
_IDENTITY = re.compile(rb'"identity":"([^"\\]*(?:\\.[^"\\]*)*)')


class Sieve:
    """It lets through too much rather than too little. Without texts, it lets through all."""

    def __init__(self, texts: Collection[str]) -> None:
        self._words = {_most_telling(text) for text in texts} or {b""}
        self._followed: set[bytes] = set()
        """Messages whose later lines may lack the word: a part, or one whose identity is hashed."""

    def may_be_in(self, segment: Segment) -> bool:
        return segment.may_have(self._words, self._followed)

    def sift(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        if b"" in self._words:
            yield from lines
            return
        has_word = re.compile(b"|".join(map(re.escape, self._words))).search
        for line in lines:
            if has_word(line):
                self._follow(line)
                yield line
            elif b'"correlation":' not in line or not line.endswith(b"}\n") or self._is_followed(line):
                yield line

    def _follow(self, line: bytes) -> None:
        if b'"picked_up"' not in line or not (correlation := _CORRELATION.search(line)):
            return
        identity = found[1] if (found := _IDENTITY.search(line)) else b""
        if not any(word in identity or word in correlation[1] for word in self._words):
            self._followed.add(correlation[1])

    def _is_followed(self, line: bytes) -> bool:
        return bool(self._followed and (found := _CORRELATION.search(line)) and found[1] in self._followed)


def _most_telling(text: str) -> bytes:
    """The last step of a path, as the history spells it."""
    step = text.rstrip("/").rpartition("/")[2].encode(errors="replace").decode()
    return orjson.dumps(step)[1:-1]
