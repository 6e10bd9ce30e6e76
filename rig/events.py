"""Events, as Doorstep's programs write them: one JSON object a line."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

Event = dict[str, Any]


def matching(events: Iterable[Event], name: str | None, fields: Mapping[str, object]) -> list[Event]:
    wanted = {"event": name, **fields} if name else fields
    return [event for event in events if wanted.items() <= event.items()]


class EventLog:
    """The events that are appended to a file from now on. Lines of plain text are passed over."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._offset = file.stat().st_size
        self._events: list[Event] = []

    def read(self) -> list[Event]:
        with self._file.open("rb") as log:
            log.seek(self._offset)
            *lines, unfinished = log.read().split(b"\n")
            self._offset = log.tell() - len(unfinished)
        for line in lines:
            if line.startswith(b"{"):
                with suppress(ValueError):
                    self._events.append(json.loads(line))
        return self._events
