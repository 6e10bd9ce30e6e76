"""Journal events, the door's own and the connectors', made ready for the store."""

import codecs
import json
import re
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeGuard

from gateway_client.local_door._rejection import RejectionError

CORRELATION = re.compile(r"[0-9a-fA-F]{32}")
MASK = "***"

_DEEPEST = 32
_to_json = json.JSONEncoder(allow_nan=False).encode


class Event(NamedTuple):
    time: float
    correlation: str | None
    flow: str | None
    json: str


def timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


class Events:
    def __init__(self, masked_keys: list[str]) -> None:
        self._masked_keys = {key.casefold() for key in masked_keys}

    def own(self, name: str, **fields: Any) -> Event:
        now = datetime.now(UTC)
        known = {key: value for key, value in fields.items() if value is not None}
        event = {"event": name, "time": timestamp(now), "origin": "door", **known}
        return self._event(now, self._masked(event) if self._masked_keys else event)

    def from_batch(self, batch: bytearray, credential: str) -> list[Event]:
        events = []
        for number, line in enumerate(batch.removeprefix(codecs.BOM_UTF8).splitlines(), 1):
            try:
                if line.strip():
                    events.append(self._from_line(line, credential))
            except (ValueError, RecursionError):
                raise RejectionError(
                    400,
                    f"Line {number} is not an event, so none of the batch was stored. Send a JSON object on "
                    f'each line, at most {_DEEPEST} levels deep, with an "event" and an ISO 8601 "time".',
                ) from None
        return events

    def _from_line(self, line: bytearray, credential: str) -> Event:
        match fields := json.loads(line):
            case {"event": str(), "time": str(time)}:
                moment = datetime.fromisoformat(time)
                # Set last, so that no caller can speak as the door or as another caller.
                fields |= {"origin": "connector", "credential": credential}
                return self._event(moment.replace(tzinfo=moment.tzinfo or UTC), self._masked(fields))
        raise ValueError("not an event")

    def _event(self, moment: datetime, fields: dict[str, Any]) -> Event:
        correlation, flow = fields.get("correlation"), fields.get("flow")
        return Event(
            time=moment.timestamp(),
            correlation=correlation.lower() if _is_text(correlation) else None,
            flow=flow if _is_text(flow) else None,
            json=_to_json(fields),
        )

    def _masked(self, value: Any, depth: int = 0) -> Any:
        if depth > _DEEPEST:
            raise ValueError("nested too deeply")
        if isinstance(value, list):
            return [self._masked(item, depth + 1) for item in value]
        if isinstance(value, dict):
            return {
                key: MASK if key.casefold() in self._masked_keys else self._masked(item, depth + 1)
                for key, item in value.items()
            }
        return value


def _is_text(value: object) -> TypeGuard[str]:
    """Whether SQLite can store the value as text: JSON allows half a surrogate pair, and UTF-8 does not."""
    return isinstance(value, str) and value.isprintable()
