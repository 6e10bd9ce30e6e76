"""The format of the history: one JSON object a line.

A line is the event as the journal gets it, followed by the fields that stay on this machine: `seq`, `level`,
`detail` and `receipt`. `seq` numbers the events that are meant for the journal, and is 0 on the others. Older
versions wrote no `seq`, and only events about messages.
"""

from datetime import datetime
from itertools import takewhile
from typing import Any

import orjson

from gateway_client import printable

Entry = dict[str, Any]

_TYPES = {
    **dict.fromkeys(("event", "time", "connector", "flow", "correlation", "identity"), str),
    **dict.fromkeys(("cause", "level", "detail", "receipt", "queue", "sink", "parent", "replica"), str),
    **dict.fromkeys(("size", "status", "attempt", "exit_code", "seq", "parts", "records"), int),
}
_OF_A_MESSAGE = frozenset({"correlation", "identity", "size"})
LARGEST_SEQ = 2**53


def journal_line(event: Entry) -> bytes:
    line = orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z)
    # orjson's result keeps its whole working buffer; a copy takes only what the line needs.
    return bytes(memoryview(line))


def history_line(
    for_journal: bytes, seq: int, level: str, detail: str | None, receipt: str | None = None
) -> bytes:
    """Extends a journal line, which saves encoding the event again."""
    words = b',"detail":' + orjson.dumps(printable(detail)) if detail else b""
    if receipt:
        words += b',"receipt":' + orjson.dumps(printable(receipt))
    return b'%b,"seq":%d,"level":"%b"%b}\n' % (for_journal[:-2], seq, level.encode(), words)


def log_line(for_journal: bytes) -> str | None:
    """Turns a journal line into an "info" log line. None if it has text that the log must escape."""
    line = for_journal[:-1].decode()
    # JSON has escaped the other control characters of ASCII, so most lines need no slower test.
    if "\\" in line or "\x7f" in line or not (line.isascii() or line.isprintable()):
        return None
    return line.replace(',"time":', ',"level":"info","time":', 1)


def journal_part(entry: Entry) -> Entry:
    """The fields before `seq`. Going by position keeps out a `detail` even if its key is damaged."""
    return dict(takewhile(lambda field: field[0] != "seq", entry.items()))


def parse(line: bytes) -> Entry | None:
    """The entry in a line, or None if the line is damaged."""
    try:
        entry = orjson.loads(line)
        return entry if isinstance(entry, dict) and _is_sound(entry) else None
    except (ValueError, KeyError):
        return None


def is_torn(last_line: bytes) -> bool:
    """Whether a file's last line is a write that was cut short. A power cut may leave zeros in its place."""
    written = last_line.rstrip(b"\0")
    return written[:1] in (b"", b"{") and not written.endswith((b"}", b"\n"))


def _is_sound(entry: Entry) -> bool:
    for name, value in entry.items():
        if type(value) is not _TYPES.get(name, type(value)) or isinstance(value, dict | list):
            return False
    about_a_message = "seq" not in entry or not _OF_A_MESSAGE.isdisjoint(entry)
    if about_a_message and not (entry["correlation"] and "identity" in entry):
        return False
    moment = datetime.fromisoformat(entry["time"])
    in_range = 1 < moment.year < 9999 and 0 <= entry.get("seq", 0) < LARGEST_SEQ
    return bool(entry["event"] and moment.tzinfo and in_range)
