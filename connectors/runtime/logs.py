"""The log on standard error: JSON lines, or readable text on a terminal."""

import asyncio
import select
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import orjson
import structlog
from structlog.typing import EventDict, FilteringBoundLogger, Processor

from gateway_client import printable, systemd

_SYSLOG_PRIORITIES = {"error": 3, "warning": 4, "info": 6}


def make_log(connector: str | None, *also: Processor, silent: bool = False) -> FilteringBoundLogger:
    """A log for one connector. Each processor in `also` sees every entry before it is written."""

    def complete(_: Any, level: str, entry: EventDict) -> EventDict:
        head = {
            "event": entry.pop("event"),
            "level": level,
            "time": entry.pop("time", None) or datetime.now(UTC),
            "connector": connector,
        }
        head.update(entry)
        return {
            key: printable(value) if type(value) is str and not value.isprintable() else value
            for key, value in head.items()
            if value is not None
        }

    render = _as_text() if sys.stderr.isatty() else _for_journald if systemd.logs_to_journald() else _as_json
    log: FilteringBoundLogger = structlog.wrap_logger(
        structlog.ReturnLogger() if silent else _STANDARD_ERROR,
        processors=[complete, *also, render],
        wrapper_class=structlog.make_filtering_bound_logger(0),
    ).bind()
    return log


def encoded_log() -> Callable[[str], None] | None:
    """A function that logs an "info" line that is JSON already. None on a terminal, where the log is text."""
    if sys.stderr.isatty():
        return None
    if systemd.logs_to_journald():
        return lambda line: _STANDARD_ERROR.info(f"<{_SYSLOG_PRIORITIES['info']}>{line}")
    return _STANDARD_ERROR.info


def _as_json(_: Any, __: str, entry: EventDict) -> str:
    return orjson.dumps(entry, default=lambda value: printable(str(value)), option=orjson.OPT_UTC_Z).decode()


def _for_journald(logger: Any, level: str, entry: EventDict) -> str:
    return f"<{_SYSLOG_PRIORITIES[level]}>{_as_json(logger, level, entry)}"


def _as_text() -> Callable[[Any, str, EventDict], str]:
    console = structlog.dev.ConsoleRenderer(pad_event_to=12, sort_keys=False, timestamp_key="time")

    def render(logger: Any, level: str, entry: EventDict) -> str:
        if not _STANDARD_ERROR.is_shared:
            entry.pop("connector", None)
        return console(logger, level, {**entry, "time": f"{entry['time'].astimezone():%H:%M:%S}"})

    return render


class _StandardError:
    """Writes to standard error, batching the "info" lines of one turn of the event loop."""

    def __init__(self) -> None:
        self.is_shared = False
        self._lines: list[str] = []

    def info(self, line: str) -> None:
        self._lines.append(line)
        if len(self._lines) == 1:
            try:
                asyncio.get_running_loop().call_soon(self._flush)
            except RuntimeError:
                self._flush()

    def warning(self, line: str) -> None:
        self._lines.append(line)
        self._flush()

    error = warning

    def _flush(self) -> None:
        lines, self._lines = self._lines, []
        if lines:
            # A log on a full disk, or with no reader left, must not stop deliveries.
            with suppress(OSError):
                for text in _atomic_writes(lines) if self.is_shared else ["\n".join([*lines, ""])]:
                    sys.stderr.write(text)


def _atomic_writes(lines: list[str]) -> Iterator[str]:
    """Groups lines into writes of at most `PIPE_BUF`, which a pipe never interleaves with others."""
    text, size = "", 0
    for line in lines:
        if size + (length := len(line.encode(errors="replace")) + 1) > select.PIPE_BUF and text:
            yield text
            text, size = "", 0
        text, size = f"{text}{line}\n", size + length
    yield text


_STANDARD_ERROR = _StandardError()


def share_standard_error() -> None:
    """Call when several connectors share standard error: lines then name their connector and stay whole."""
    _STANDARD_ERROR.is_shared = True
