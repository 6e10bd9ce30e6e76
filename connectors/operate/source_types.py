"""`doorstep types`: the sources that are installed, and whether each can be used."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass

from connectors.contract import SettingError, connector_class, installed_types
from connectors.operate.form import form


@dataclass(frozen=True)
class SourceType:
    type: str
    title: str | None = None
    trouble: str | None = None
    """Why it cannot be used, with the remedy."""


def source_types() -> list[SourceType]:
    return [source_type(name) for name in installed_types()]


def source_type(name: str) -> SourceType:
    try:
        with redirect_stdout(sys.stderr):  # What a plugin prints as it loads is no part of our output.
            title = connector_class(name).manifest.title
            form(name)
    except SettingError as error:
        return SourceType(name, trouble=str(error))
    except (Exception, SystemExit) as error:
        return SourceType(
            name, trouble=f"the {name} source failed to load ({error!r}). Mend or reinstall it."
        )
    return SourceType(name, title)
