"""Picks the lines of the history that are worth parsing for one look-up."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from io import BytesIO

import orjson

from connectors.runtime.history.archive import Segment
from connectors.runtime.history.index import hashes_of, may_have, slices

_CORRELATION = re.compile(rb'"correlation": ?"([^"]*)"')
_IDENTITY = re.compile(rb'"identity":"([^"\\]*(?:\\.[^"\\]*)*)')
_OTHER_LINE = re.compile(
    rb'\n(?!\{"event":"[^"]*+","time":"[^"]*+","connector":"[^"]*+","correlation":.*+(?<=\}))'
)
"""Matches any line except a complete one about a message, in this version's layout."""
_BLOCK = 64 * 1024


class Sieve:
    """A cheap filter before parsing. It may keep too much, never too little. With no texts it keeps all."""

    def __init__(self, texts: Collection[str]) -> None:
        self._words = {_search_word(text) for text in texts} or {b""}
        self._followed: set[bytes] = set()
        """Correlations whose later lines may lack the search word: parts, and messages with hashed
        identities.
        """
        self._start = b""
        """The words' common prefix. A glob's matches mostly share one, so a single search rules them all out.
        """
        if len(self._words) > 1:
            self._start = os.path.commonprefix([*self._words]) or b""  # noqa: RUF071
        self.hashes = [hashes_of(word) for word in self._words]
        self.followed_hashes: set[int] = set()

    def may_be_in(self, segment: Segment) -> bool:
        return may_have(segment.names, self.hashes, self.followed_hashes)

    def sift(self, lines: bytes) -> Iterator[bytes]:
        if b"" in self._words:
            yield from BytesIO(lines)
            return
        for block in slices(lines, _BLOCK):
            words = [word for word in self._words if word in block] if self._start in block else []
            if words or not self._is_irrelevant(block):
                yield from self._sift_each(BytesIO(block), words)

    def _is_irrelevant(self, block: bytes) -> bool:
        """Whether each line of the block is complete, and about a message that is not followed."""
        if self._followed and not self._followed.isdisjoint(_CORRELATION.findall(block)):
            return False
        return block.endswith(b"}\n") and not _OTHER_LINE.search(b"\n" + block[:-1])

    def _sift_each(self, lines: Iterable[bytes], words: Collection[bytes]) -> Iterator[bytes]:
        has_word = re.compile(b"|".join(map(re.escape, words))).search
        for line in lines:
            if words and has_word(line):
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
            self.followed_hashes.update(hashes_of(correlation[1]))

    def _is_followed(self, line: bytes) -> bool:
        return bool(self._followed and (found := _CORRELATION.search(line)) and found[1] in self._followed)


def _search_word(text: str) -> bytes:
    """The word to search for: the last component of a path, escaped as in the history."""
    step = text.rstrip("/").rpartition("/")[2].encode(errors="replace").decode()
    return orjson.dumps(step)[1:-1]
