"""Finds the elements of a JSON array. The `json` module's scanner checks each; its bytes stay as they are."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NoReturn

from connectors.parts._batches import Document, Frame, Run
from connectors.parts._errors import PartsError, too_long
from connectors.parts._settings import PartsSettings
from connectors.parts._streams import Chunks
from connectors.parts._text import Text
from connectors.parts._window import Window

_DEEPEST = 200
_LONGEST_TOKEN = len(r"\ud83d\ude00")
_BRACKETS = (Frame(b"[", b"]"),)
_CLOSING = {"[": "]", "{": "}"}
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_COMMA = re.compile(r"[ \t\r\n]*,[ \t\r\n]*")
_NUMBER_TO_THE_END = re.compile(r"[-+.eE0-9]*+\Z")
_AS_LINES = 'For one document in each line, set parts.split = "lines".'


def split_json(chunks: Chunks, settings: PartsSettings, _content_type: str) -> Document:
    window = Window(Text(chunks, settings.encoding, as_utf8=True).chunks, settings.max_record)
    return Document(_Reader(window).runs(settings.at), "application/json", joiner=b",")


def _refuse_constant(_: str) -> NoReturn:
    raise ValueError("NaN and Infinity are not JSON")


class _Reader:
    def __init__(self, window: Window) -> None:
        self._window = window
        # No number is converted, so none is too long or too precise.
        decoder = json.JSONDecoder(parse_int=len, parse_float=len, parse_constant=_refuse_constant)
        self._scan: Callable[[str, int], tuple[object, int]] = decoder.scan_once  # type: ignore[attr-defined]
        self._text = ""
        """The window decoded as Latin-1, so that a character's index equals its byte offset."""
        self._at = 0
        self._kept: bytearray | None = None
        """The start of the value being taken, once that has left the window."""
        self._kept_from = 0
        self._kept_line = 0
        self._has_array = False

    def runs(self, path: str | None) -> Iterator[Run]:
        if not self._peek():
            raise self._error("the JSON document is empty", "Have it sent again, whole.")
        if path is None and self._peek() == "{":
            remedy = f"Set parts.at to the path of the array in it. {_AS_LINES}"
            raise self._error("the document is an object, not an array", remedy)
        yield from self._elements() if path is None else self._search(path, depth=0)
        if self._peek():
            raise self._error("more follows the end of the JSON document", _AS_LINES)
        if not self._has_array:
            raise self._error(f'the document has no array at "{path}"', "Correct parts.at.")

    def _search(self, path: str, depth: int) -> Iterator[Run]:
        if self._peek() != "{":
            self._skip(depth)
            return
        for _ in self._items("{"):
            key = self._key()
            if path == key and self._peek() == "[":
                yield from self._elements()
            elif path.startswith(f"{key}."):
                yield from self._search(path[len(key) + 1 :], depth + 1)
            else:
                self._skip(depth + 1)

    def _elements(self) -> Iterator[Run]:
        self._has_array = True
        for _ in self._items("["):
            yield Run(_BRACKETS, self._take_while_in_window())
            record = self._take()
            if self._peek() not in (",", "]"):  # Without its delimiter, a number may be truncated.
                raise self._invalid("expected , or ]")
            yield Run(_BRACKETS, [record])

    def _take_while_in_window(self) -> list[bytes]:
        """The fast path: takes the elements in the window that are followed by a comma."""
        self._peek()
        records = []
        data, text, at, scan, comma_at = self._window.data, self._text, self._at, self._scan, _COMMA.match
        try:
            while comma := comma_at(text, end := scan(text, at)[1]):
                records.append(data[at:end])
                at = comma.end()
        except (StopIteration, ValueError, RecursionError):
            pass  # `_take` retries this element, and reads on or reports the error.
        self._at = at
        return records

    def _items(self, opening: str) -> Iterator[None]:
        """Yields before each item of an array or object, for the caller to read that item."""
        self._expect(opening)
        if self._peek() != _CLOSING[opening]:
            yield
            while self._peek() == ",":
                self._at += 1
                yield
        self._expect(_CLOSING[opening], f", or {_CLOSING[opening]}")

    def _key(self) -> str:
        if self._peek() != '"':
            raise self._invalid("expected a key in double quotes")
        end = self._end_of_scalar()
        key: str = json.loads(self._window.data[self._at : end].decode())
        self._at = end
        self._expect(":")
        return key

    def _take(self) -> bytes:
        self._peek()
        self._kept = kept = bytearray()
        self._kept_from, self._kept_line = self._at, self._window.line_at(self._at)
        self._skip(depth=0)
        kept += self._window.data[self._kept_from : self._at]
        self._kept = None
        return bytes(kept)

    def _skip(self, depth: int) -> None:
        """Moves past one value of any size. A value larger than the window is walked item by item."""
        opening = self._peek()
        if opening not in _CLOSING:
            self._at = self._end_of_scalar()
            return
        try:
            self._at = self._scan(self._text, self._at)[1]
        except (StopIteration, ValueError, RecursionError):
            if depth >= _DEEPEST:
                raise self._error(f"values are nested over {_DEEPEST} deep", "Flatten them.") from None
        else:
            return
        for _ in self._items(opening):
            if opening == "{":
                self._key()
            else:
                self._take_while_in_window()
            self._skip(depth + 1)

    def _end_of_scalar(self) -> int:
        while True:
            try:
                end = self._scan(self._text, self._at)[1]
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos + _LONGEST_TOKEN > len(self._text)
                if not is_cut or self._window.is_last:
                    raise self._invalid("a string is not closed, or has a bad character or escape") from None
            except StopIteration:
                if self._at + _LONGEST_TOKEN < len(self._text) or self._window.is_last:
                    raise self._invalid("expected a value") from None
            except ValueError as error:
                raise self._invalid(str(error)) from None
            else:
                if self._window.is_last or not _NUMBER_TO_THE_END.match(self._text, self._at):
                    if self._window.is_grown:
                        self._window.shrink_to(end)
                        self._text = self._text[: len(self._window.data)]
                    return end
            self._read_on()

    def _expect(self, mark: str, described: str = "") -> None:
        if self._peek() != mark:
            raise self._invalid(f"expected {described or mark}")
        self._at += 1

    def _peek(self) -> str:
        """Moves to the next character that is not a space. Empty at the end."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if self._window.is_last:
                return ""
            self._read_on()
        self._at = found.start()
        return found[0]

    def _read_on(self) -> None:
        window = self._window
        if self._kept is not None:
            if len(self._kept) + len(window.data) - self._kept_from > window.limit + _LONGEST_TOKEN:
                raise too_long(window.limit, line=self._kept_line)
            self._kept += window.data[self._kept_from : self._at]
        window.advance(self._at)
        self._text = window.data.decode("latin-1")
        self._at = self._kept_from = 0

    def _invalid(self, detail: str) -> PartsError:
        if self._at == len(self._text):
            return self._error("the JSON document is truncated", "Have it sent again, whole.")
        return self._error(f"the JSON is not valid: {detail}", "Correct it, or check parts.split.")

    def _error(self, cause: str, remedy: str) -> PartsError:
        return PartsError(cause, remedy, line=self._window.line_at(self._at))
