"""Finds the records of an XML document. Expat checks it, and each record's bytes stay unchanged."""

import codecs
import re
from collections.abc import Iterator
from pyexpat import ErrorString, ExpatError, ParserCreate
from typing import NoReturn

from connectors.parts._batches import Document, Frame, Run
from connectors.parts._errors import PartsError, too_long
from connectors.parts._settings import PartsSettings
from connectors.parts._streams import Chunks
from connectors.parts._text import Text, peeked
from connectors.parts._window import Window

_DEEPEST = 200
_MOST_NAMES = 50_000
_MOST_NAME_CHARACTERS = 2_000_000
_LARGEST_FEED = 1024 * 1024
_DECLARED = re.compile(rb"""<\?xml\s[^>]*?\sencoding\s*=\s*["']([A-Za-z][\w.-]*)["']""")
_START_TAG = re.compile(rb"""<([^\s/>]++)(?>[^"'>]++|"[^"]*+"|'[^']*+')*+>""")
_DECLARATION = Frame(b'<?xml version="1.0" encoding="UTF-8"?>\n')


def split_xml(chunks: Chunks, settings: PartsSettings, _content_type: str) -> Document:
    head, chunks = peeked(chunks, 256)
    text = Text(chunks, settings.encoding or _stated_encoding(head), as_utf8=True)
    return Document(_Reader(Window(text.chunks, settings.max_record), settings.at).runs(), "application/xml")


def _stated_encoding(head: bytes) -> str | None:
    """The encoding that UTF-16's byte order mark, or else the XML declaration, states."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if not (declared := _DECLARED.match(head)):
        return None
    try:
        "\n".encode(name := declared[1].decode())
    except (LookupError, ValueError):
        raise PartsError("the declared encoding is unknown", "Set parts.encoding.", line=1) from None
    return name


class _Reader:
    def __init__(self, window: Window, at: str | None) -> None:
        self._window = window
        self._at = at
        self._names: dict[str, str] = {}
        self._names_checked = 0
        # Prefixes stay unresolved: expat would copy a namespace's URI, however long, into each name.
        self._parser = parser = ParserCreate("utf-8", None, self._names)
        parser.ordered_attributes = True
        parser.StartDoctypeDeclHandler = self._refuse_dtd
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        if hasattr(parser, "SetReparseDeferralEnabled"):  # Deferral would make the byte index unreliable.
            parser.SetReparseDeferralEnabled(False)
        self._offset = 0
        """The parser's byte index of the window's start."""
        self._ancestors = [_DECLARATION]
        self._ancestors_size = 0
        self._depth = 0
        """The nesting depth within the current record, or 0 outside any record."""
        self._record_start = 0
        self._runs: list[Run] = []
        self._run: Run | None = None
        self._has_record = False
        self._has_others = False
        """Whether there are elements below the root that are not records."""

    def runs(self) -> Iterator[Run]:
        window, used = self._window, 0
        while not window.is_last:
            parsed = len(window.data) - used
            window.advance(used)
            self._offset += used
            for start in range(parsed, len(window.data), _LARGEST_FEED):
                yield from self._runs_in(window.data[start : start + _LARGEST_FEED])
            needed_from = self._record_start if self._depth else self._parser.CurrentByteIndex
            used = max(needed_from - self._offset, 0)
        yield from self._runs_in(b"")
        if self._has_others and not self._has_record:  # An empty root is an export of nothing.
            raise self._error(f'the document has no element "{self._at}"', "Correct parts.at.")

    def _runs_in(self, data: bytes) -> Iterator[Run]:
        """An error is deferred until the records before it have been yielded."""
        failure = self._parse(data)
        yield from self._runs
        if failure:
            raise failure
        self._runs, self._run = [], None

    def _parse(self, data: bytes) -> PartsError | None:
        """Empty `data` means the end of the document."""
        try:
            self._parser.Parse(data, not data)
        except ExpatError as error:
            cause = f"the XML is truncated or not valid: {ErrorString(error.code)}"
            return PartsError(cause, "Correct it, or check parts.split.", line=error.lineno)
        except PartsError as error:
            return error
        return self._check_names() if len(self._names) > self._names_checked else None

    def _check_names(self) -> PartsError | None:
        """Limits the distinct names, since expat keeps each in memory for the whole document."""
        self._names_checked = len(self._names)
        if len(self._names) > _MOST_NAMES:
            excess = f"over {_MOST_NAMES:,} different names"
        elif sum(map(len, self._names)) > _MOST_NAME_CHARACTERS:
            excess = f"over {_MOST_NAME_CHARACTERS:,} characters in its different names"
        else:
            return None
        return self._error(f"the document has {excess}", "Have it sent as smaller documents.")

    def _start(self, name: str, _attributes: object) -> None:
        if depth := self._depth:
            self._depth = depth + 1
            if depth >= _DEEPEST:
                raise self._too_deep()
        elif self._is_record(name):
            self._depth = 1
            self._record_start = self._parser.CurrentByteIndex
        else:
            self._enter_ancestor()

    def _end(self, _name: str) -> None:
        depth = self._depth
        if depth > 1:
            self._depth = depth - 1
        elif depth:
            self._depth = 0
            self._end_record()
        else:
            self._ancestors_size -= len(self._ancestors.pop().opening)
            self._run = None

    def _is_record(self, name: str) -> bool:
        if self._at is None:
            return len(self._ancestors) == 2
        return name == self._at or name.partition(":")[2] == self._at

    def _enter_ancestor(self) -> None:
        tag = self._start_tag(self._parser.CurrentByteIndex - self._offset)
        self._ancestors.append(Frame(tag[0], b"</%b>" % tag[1]))
        self._ancestors_size += len(tag[0])
        self._has_others |= len(self._ancestors) > 2
        self._run = None
        if len(self._ancestors) > _DEEPEST + 1:
            raise self._too_deep()
        if self._ancestors_size > self._window.limit:
            raise too_long(self._window.limit, line=self._parser.CurrentLineNumber)

    def _end_record(self) -> None:
        data = self._window.data
        start, end = self._record_start - self._offset, self._parser.CurrentByteIndex - self._offset
        # The parser's index is after `<a/>`, but before `</a>`.
        if not data.endswith(b"/>", 0, end) or self._start_tag(start).end() != end:
            end = data.index(b">", end) + 1
        if self._run is None:
            self._run = Run(tuple(self._ancestors), [])
            self._runs.append(self._run)
            self._has_record = True
        self._run.records.append(data[start:end])

    def _start_tag(self, start: int) -> re.Match[bytes]:
        tag = _START_TAG.match(self._window.data, start)
        assert tag, "the parser has just read it"
        return tag

    def _refuse_dtd(self, *_: object) -> NoReturn:
        raise self._error("a DTD is not read, nor are its entities", "Remove the DOCTYPE.")

    def _too_deep(self) -> PartsError:
        return self._error(f"elements are nested over {_DEEPEST} deep", "Flatten them.")

    def _error(self, cause: str, remedy: str) -> PartsError:
        return PartsError(cause, remedy, line=self._parser.CurrentLineNumber)
