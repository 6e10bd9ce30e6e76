"""Finds where CSV records end. The `csv` module gives only fields, not a record's original bytes."""

import re
from collections.abc import Iterator

from connectors.parts._batches import Document, Frame, Run
from connectors.parts._errors import PartsError
from connectors.parts._lines import whole_lines, without_blanks
from connectors.parts._settings import PartsSettings
from connectors.parts._streams import Chunks
from connectors.parts._text import Text
from connectors.parts._window import Window

_USUAL_SEPARATORS = b",;\t|"
_TITLE_ROWS = 20
_TITLE_BYTES = 64 * 1024
_SEP_LINE = re.compile(rb'"?sep=([^"\r\n\x80-\xff])"?[,;\t| ]*[\r\n]*', re.IGNORECASE)
# Each repeated group is atomic as well: before 3.11.5, Python misplaces a possessive one that fails.
_QUOTED = rb'"[^"]*+(?>""[^"]*+)*+"'
_QUOTED_IN_ONE_LINE = rb'"[^"\r\n]*+(?>""[^"\r\n]*+)*+"'


class _Grammar:
    """A quote opens a field only at the field's start. Elsewhere it is text, as in `5" pipe`."""

    def __init__(self, separators: bytes) -> None:
        slots = {b"sep": re.escape(separators), b"quoted": _QUOTED, b"short": _QUOTED_IN_ONE_LINE}
        slots[b"start"] = rb"(?:(?<![^%(sep)b\r\n])|(?<=[%(sep)b] ))" % slots
        # Text after a closing quote is harmless within one line. Across lines, it shows an unclosed quote.
        quotes = rb'%(start)b(?:%(quoted)b(?= *[%(sep)b\r\n])|%(short)b)|(?!%(start)b)"' % slots
        fields = rb'[^"\r\n]*+(?>(?:%b)[^"\r\n]*+)*+' % quotes
        self.has_blank_separator = any(bytes([each]).isspace() for each in separators)
        self.blanks = b" \t\r\n\v\f".translate(None, separators)
        self.fields = re.compile(fields)
        self.record = re.compile(rb"(%b(?:\r\n?|\n))|(?s:.+)" % fields)

    def without_blanks(self, rows: list[bytes]) -> list[bytes]:
        """A row of empty fields is a record, even if tabs separate them."""
        if self.has_blank_separator:
            return [row for row in rows if row.lstrip(self.blanks)]
        return without_blanks(rows)


def split_csv(chunks: Chunks, settings: PartsSettings, _content_type: str) -> Document:
    text = Text(chunks, settings.encoding)
    reader = _Reader(Window(text.chunks, settings.max_record), (settings.separator or "").encode())
    return Document(reader.runs(text), f"text/csv; charset={text.charset}")


class _Reader:
    def __init__(self, window: Window, separator: bytes) -> None:
        self._window = window
        self._stated = separator
        self._grammar = _Grammar(separator or _USUAL_SEPARATORS)
        self._used = 0
        """How many bytes of the window have been consumed."""

    def runs(self, text: Text) -> Iterator[Run]:
        header = self._header()
        if header is None:
            return
        frames = (Frame(*text.restored([header])),)
        if not self._stated:
            self._grammar = _Grammar(_separators_in(header) or b",")
            if _may_be_title(header):
                yield Run(frames, text.restored(self._first_records(header)))
        for records in self._rest():
            yield Run(frames, text.restored(self._grammar.without_blanks(records)))

    def _header(self) -> bytes | None:
        while row := self._next_row():
            if declared := _SEP_LINE.fullmatch(row):
                self._stated = self._stated or declared[1]
                self._grammar = _Grammar(self._stated)
            elif row.strip(b' \r\n"' + _USUAL_SEPARATORS + self._stated):
                return row
        return None

    def _first_records(self, header: bytes) -> list[bytes]:
        """The first few records. Raises if the supposed header looks like a title above the real one."""
        line = self._window.line_at(self._used - len(header))
        rows: list[bytes] = []
        size = 0
        while len(rows) < _TITLE_ROWS and size < _TITLE_BYTES and (row := self._next_row()):
            if not row.isspace() and _separators_in(row):
                cause = "the header names one column, but a row below it has several"
                remedy = "Remove the title above the header, or set parts.separator."
                raise PartsError(cause, remedy, line=line)
            rows += self._grammar.without_blanks([row])
            size += len(row)
        return rows

    def _next_row(self) -> bytes | None:
        window = self._window
        while True:
            found = self._grammar.record.match(window.data, self._used)
            if found and found[1] and (found.end() < len(window.data) or not found[1].endswith(b"\r")):
                self._used = found.end()
                if window.is_grown:
                    window.shrink_to(self._used)
                return found[1]
            if window.is_last:
                return self._last_row()
            self._read_on()

    def _rest(self) -> Iterator[list[bytes]]:
        window = self._window
        while True:
            count = None
            if window.is_grown and (row := self._next_row()):  # `_next_row` shrinks the window again.
                yield [row]
            if self._used == 0 and b'"' not in window.data:
                records, self._used = whole_lines(window)
                count = len(records)
            else:
                records = self._grammar.record.findall(window.data, self._used)
                if records and (not records[-1] or window.data.endswith(b"\r")):
                    records.pop()  # The last record is unfinished, or an LF may follow.
                self._used += sum(map(len, records))
            yield records
            if window.is_last:
                break
            self._read_on(count)
        if last := self._last_row():
            yield [last]

    def _last_row(self) -> bytes | None:
        row = self._window.data[self._used :]
        self._check_quotes(row + b"\n", must_close=True)
        self._used += len(row)
        return row or None

    def _read_on(self, lines: int | None = None) -> None:
        rest = self._window.data[self._used :]
        self._check_quotes(rest, must_close=len(rest) > self._window.limit)
        self._window.advance(self._used, lines)
        self._used = 0

    def _check_quotes(self, row: bytes, must_close: bool) -> None:
        """Raises if the row, which may be unfinished, has an unclosed quote."""
        fields = self._grammar.fields.match(row)
        if not fields or not row.startswith(b'"', fields.end()):
            return
        quoted = re.compile(_QUOTED + rb" *+").match(row, fields.end())
        if quoted.end() < len(row) if quoted else must_close:
            cause, remedy = "a quote is not closed", 'Close it, and write a quote within a field as "".'
            if not quoted and len(row) > self._window.limit + 1:
                cause += f" within {self._window.limit:,} bytes"
                remedy = "Close it, or raise parts.max_record."
            raise PartsError(cause, remedy, line=self._window.line_at(self._used + fields.end()))


def _separators_in(row: bytes) -> bytes:
    """Every usual separator that the row has outside quotes: guessing only one could split a quoted field."""
    unquoted = re.sub(_QUOTED, b"", row)
    return bytes(separator for separator in _USUAL_SEPARATORS if separator in unquoted)


def _may_be_title(header: bytes) -> bool:
    """Whether only the first cell is filled, as when a spreadsheet pads its title row."""
    return not _separators_in(header.rstrip(b" \r\n" + _USUAL_SEPARATORS))
