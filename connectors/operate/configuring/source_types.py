"""`doorstep types`: the sources that are installed, and whether each can be used."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, fields
from typing import Any

from connectors.contract import SettingError, connector_class, installed_types
from connectors.operate.configuring.draft import sinks_for
from connectors.operate.describing.form import form
from connectors.operate.describing.schema import config_schema


@dataclass(frozen=True)
class SourceType:
    type: str
    title: str | None = None
    trouble: str | None = None
    """Why the type cannot be used, with the remedy."""


@dataclass(frozen=True)
class Described(SourceType):
    """A usable type has a manifest, whose `config` is the JSON Schema of a whole config."""

    manifest: dict[str, Any] | None = None


def described_type(name: str) -> Described:
    if (found := source_type(name)).trouble:
        return Described(name, trouble=found.trouble)
    manifest = connector_class(name).manifest
    declared = {field.name: getattr(manifest, field.name) for field in fields(manifest)}
    data = {key: value for key, value in declared.items() if isinstance(value, str | int | float | tuple)}
    derived = {
        "yields": manifest.yields.__name__.lower(),
        "sinks": sinks_for(name),
        "webhook": bool(declared.get("webhook")),
        "config": config_schema(name),
    }
    return Described(name, found.title, manifest=data | derived)


def source_types() -> list[SourceType]:
    return [source_type(name) for name in installed_types()]


def source_type(name: str) -> SourceType:
    try:
        with redirect_stdout(sys.stderr):  # Keep what a plugin prints at import out of our output.
            title = connector_class(name).manifest.title
            form(name)
    except SettingError as error:
        return SourceType(name, trouble=str(error))
    except (Exception, SystemExit) as error:
        return SourceType(
            name, trouble=f"the {name} source failed to load ({error!r}). Mend or reinstall it."
        )
    return SourceType(name, title)
