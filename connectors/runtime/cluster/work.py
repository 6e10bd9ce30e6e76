"""What follows from a config for its replicas: how they share the work, and which settings must match."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, SecretStr

from connectors.contract import Sharing, connector_class, printable
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.settings import Settings

_OWN_TO_A_MACHINE = ("_file", "tls", "headers", "proxy")


def sharing_of(settings: Settings) -> Sharing:
    """Strict order, a buffer or an extract each allow only one replica to work at a time."""
    sinks = settings.all_sinks
    if any(sink.delivery.window == 1 or sink.buffer or sink.manifest.takes_tables for sink in sinks):
        return Sharing.ONE_AT_A_TIME
    return connector_class(settings.source.type).sharing(settings.source)


def agreed_settings(settings: Settings) -> dict[str, str]:
    """A digest for each key that says what is read, or where it goes. Numbers and secrets may differ."""
    tables: dict[str, BaseModel] = {"source": settings.source}
    tables |= {sink.setup.key: sink.setup.settings for sink in settings.all_sinks}
    values = {
        key: value
        for name, table in tables.items()
        for key, value in _flattened(
            name, table.model_dump(exclude_unset=True, exclude_defaults=True, warnings=False)
        )
        if isinstance(value, bool) or not isinstance(value, int | float | SecretStr)
    }
    if settings.parts:
        values |= _flattened("parts", settings.parts.model_dump(exclude_defaults=True))
    values["delivery.in_flight, or a buffer"] = sharing_of(settings).name
    return {
        key: hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]
        for key, value in values.items()
    }


def differences(ours: Mapping[str, str], theirs: Mapping[str, str]) -> list[str]:
    return sorted({key for key, _ in ours.items() ^ theirs.items()})


def disagreement(settings: Settings, replica: str, keys: list[str]) -> ExitError:
    return ExitError(
        ExitCode.CONFIG,
        f"The replica {replica} runs another config named {settings.name}: they differ in "
        f"{printable(', '.join(keys))}. Give this one another name, or stop all replicas before you change "
        "those settings.",
    )


def _flattened(prefix: str, table: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if key.endswith(_OWN_TO_A_MACHINE):
            continue
        if isinstance(value, dict):
            yield from _flattened(f"{prefix}.{key}", value)
        else:
            yield f"{prefix}.{key}", value
