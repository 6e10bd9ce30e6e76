"""Small JSON files that no message depends on. They are not synced, and a failed write is ignored."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from connectors.contract import Log

Model = TypeVar("Model", bound=BaseModel)

ROOM = 2048


def rewrite(path: Path, value: object) -> None:
    """In place and at a fixed size, which even a full disk allows. The value must fit in `ROOM` bytes."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, json.dumps(value).ljust(ROOM).encode())
            os.ftruncate(descriptor, ROOM)
        finally:
            os.close(descriptor)


def save(path: Path, value: BaseModel) -> bool:
    draft = path.with_suffix(".new")
    try:
        draft.write_text(value.model_dump_json())
        draft.replace(path)
    except OSError:
        return False
    return True


def load(path: Path, model: type[Model], log: Log | None = None) -> Model:
    """An empty value, if the file is missing or damaged."""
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
