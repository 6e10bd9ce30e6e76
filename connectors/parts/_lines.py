"""Splits text at LF, CRLF and CR."""

import io
import re
from collections.abc import Iterator
from itertools import filterfalse

from connectors.parts._batches import Document, Run
from connectors.parts._kinds import NDJSON, media_type
from connectors.parts._settings import PartsSettings
from connectors.parts._streams import Chunks
from connectors.parts._text import Text
from connectors.parts._window import Window

_BREAK = re.compile(rb"[\r\n]")


def split_lines(chunks: Chunks, settings: PartsSettings, content_type: str) -> Document:
    text = Text(chunks, settings.encoding)
    is_ndjson = media_type(content_type) in (NDJSON, "application/ndjson", "application/jsonl")
    runs = _runs(text, Window(text.chunks, settings.max_record))
    return Document(runs, f"{NDJSON if is_ndjson else 'text/plain'}; charset={text.charset}")


def whole_lines(window: Window) -> tuple[list[bytes], int]:
    """The window's complete lines, and their total size."""
    if window.is_grown and (first := _BREAK.search(window.data)):
        window.shrink_to(first.end())
    data = window.data
    # `readlines` is much faster, but splits only at LF.
    lines = data.splitlines(keepends=True) if b"\r" in data else io.BytesIO(data).readlines()
    if lines and not window.is_last and not data.endswith(b"\n"):
        return lines, len(data) - len(lines.pop())
    return lines, len(data)


def without_blanks(lines: list[bytes]) -> list[bytes]:
    return list(filterfalse(bytes.isspace, lines))


def _runs(text: Text, window: Window) -> Iterator[Run]:
    used = count = 0
    while not window.is_last:
        window.advance(used, count)
        lines, used = whole_lines(window)
        count = len(lines)
        yield Run((), text.restored(without_blanks(lines)))
