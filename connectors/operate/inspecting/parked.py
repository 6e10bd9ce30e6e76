"""`doorstep parked`: reading the parked list. Changes to it go through `operate.acting`."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from connectors.contract import printable
from connectors.operate.storage import to_read
from connectors.runtime.errors import DamagedError, ExitCode, ExitError
from connectors.runtime.settings import locate
from connectors.runtime.store import ALL_SINKS, Kind, Record, RecordStore
from gateway_client import MEMORY_GUARD, wire_identity

PREVIEW = 2048
EDITABLE = 128 * 1024


@contextmanager
def parked_store(config: Path | None) -> Iterator[RecordStore]:
    with to_read(locate(config)) as storage:
        yield storage.store


def chosen(store: RecordStore, ids: Sequence[int] | None, sink: str | None = None) -> list[Record]:
    """The parked messages or safety copies with these ids. For None, all parked messages."""
    if ids is None:
        return of_sink(store, store.of_kind(Kind.PARKED), sink)
    records = []
    for record_id in dict.fromkeys(ids):
        record = store.get(record_id)
        if not record or not record.kind.holds_message:
            raise ExitError(
                ExitCode.NOT_DONE, f"No parked message has the id {record_id}. See `doorstep parked list`."
            )
        if not of_sink(store, [record], sink):
            raise ExitError(
                ExitCode.NOT_DONE, f"{record_id} is not parked for {sink}. Leave out that id, or --sink."
            )
        records.append(record)
    return records


def of_sink(store: RecordStore, records: list[Record], sink: str | None) -> list[Record]:
    """The records that are for this sink, or all of them if it is None."""
    if sink is None:
        return records
    return [record for record in records if (record.sink or store.sole_sink) == sink]


def sink_label(sink: str | None) -> str:
    return "(not yet routed)" if sink == ALL_SINKS else sink or "-"


def summary(record: Record) -> dict[str, Any]:
    message = record.message(b"")
    return {
        "id": record.id,
        **({"queue": record.line} if record.line else {}),
        **({"sink": record.sink} if record.sink else {}),
        "kind": "parked" if record.kind is Kind.PARKED else "safety copy",
        "identity": wire_identity(record.identity),
        "correlation": record.correlation,
        "since": record.since,
        "reason": printable(record.reason),
        "attempts": record.attempts,
        "refusals": record.refusals,
        "status": record.status,
        "reply": record.reply,
        "size": record.size,
        "content_type": message.content_type and printable(message.content_type),
        "filename": message.filename and printable(message.filename),
        "headers": {name: printable(value) for name, value in message.headers.items()},
    }


def preview(store: RecordStore, record: Record) -> str | None:
    if record.has_body:
        with suppress(DamagedError), store.body(record) as body:
            return body.read(PREVIEW).decode(errors="backslashreplace")
    return None


def as_editable(store: RecordStore, record: Record) -> str | None:
    """The body as text, if a browser's text box would give it back unchanged."""
    return None if why_not_editable(store, record) else store.read(record).decode()


def why_not_editable(store: RecordStore, record: Record) -> str | None:
    if not record.has_body or store.damage_of(record):
        return "it is missing or damaged"
    if record.size > EDITABLE:
        return f"it is over {EDITABLE // 1024} KiB"
    body = store.read(record)
    text = body.decode(errors="replace")
    if "\0" in text or text.encode() != body:
        return "it is not UTF-8 text"
    if edited_body(text, like=body) != body:
        return "a browser would change its line ends, which are not all LF or all CRLF"
    return None


def edited_body(text: str, *, like: bytes) -> bytes:
    """Encodes a text box's content with the original's line endings, which a browser changes."""
    return re.sub(r"\r\n?|\n", "\r\n" if b"\r\n" in like else "\n", text).encode()


def export_name(record: Record) -> str:
    """A file name that is safe in a path, a shell and a header, since the original comes from a source."""
    name = re.sub(r"[^\w.-]", "_", record.message(b"").filename or "body", flags=re.ASCII)[-100:]
    return f"{record.id}-{name}"


def export(store: RecordStore, record: Record, folder: Path) -> Path:
    """Writes the body as it came, and beside it what is known of the message. Overwrites nothing.

    Of a damaged message it writes what is left, under a name that says so, and then raises `DamagedError`.
    """
    damage = store.damage_of(record)
    target = folder / (export_name(record) + (".damaged" if damage else ""))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(DamagedError):  # A missing body is reported below.
            if record.has_body:
                with store.body(record) as body, target.open("xb") as file:
                    shutil.copyfileobj(body, file)
        details = folder / f"{record.id}.json"
        with details.open("x") as text:
            json.dump(summary(record), text, indent=2)
    except OSError as error:
        raise ExitError(
            ExitCode.NOT_DONE,
            f"Cannot write {error.filename or target} ({error.strerror}). Choose another folder with --to.",
        ) from None
    written = target if record.has_body and target.exists() else details
    if damage:
        raise DamagedError(f"{damage} What is left of it is now in {written}.")
    return written


def corrected_body(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            body = file.read(MEMORY_GUARD + 1)
    except OSError as error:
        raise ExitError(
            ExitCode.NOT_DONE, f"Cannot read {path} ({error.strerror}). Correct --body."
        ) from None
    if len(body) > MEMORY_GUARD:
        raise ExitError(ExitCode.NOT_DONE, f"{path} is over the 128 MiB that a body may have.")
    return body
