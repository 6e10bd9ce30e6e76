"""Small JSON files that no message depends on. They are not synced, and a failed write is ignored."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from connectors.contract import Log, StorageError

Model = TypeVar("Model", bound=BaseModel)

ROOM = 2048


class Document(Protocol):
    """A `Path`, or its equivalent in the database that replicas share."""

    def exists(self) -> bool: ...

    def read_bytes(self) -> bytes: ...

    def write_bytes(self, data: bytes, /) -> object: ...

    def touch(self) -> None: ...

    def unlink(self, missing_ok: bool) -> None: ...


def rewrite(path: Path, value: object) -> None:
    """Overwrites a file in place at a fixed size, which works on a full disk. `value` must fit in `ROOM`."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, json.dumps(value).ljust(ROOM).encode())
            os.ftruncate(descriptor, ROOM)
        finally:
            os.close(descriptor)


def save(document: Document, value: BaseModel) -> bool:
    text = value.model_dump_json().encode()
    try:
        if isinstance(document, Path):
            (draft := document.with_suffix(".new")).write_bytes(text)
            draft.replace(document)
        else:
            document.write_bytes(text)
    except (OSError, StorageError):
        return False
    return True


def load(path: Document, model: type[Model], log: Log | None = None) -> Model:
    """Reads a saved model. Returns the model's defaults if the file is missing or damaged."""
    try:
        return model.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        pass
    except (OSError, ValidationError):
        if log:
            log.warning(
                "state_damaged", detail=f"{path} cannot be read, and is begun anew. No message is affected."
            )
    return model()
