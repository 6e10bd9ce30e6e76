"""Which sources there are. A module's or entry point's name is its type, so only the one in use is loaded."""

import difflib
import pkgutil
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import Any, TypeVar

from connectors.contract._connector import BaseConnector
from gateway_client.config import SettingError

ENTRY_POINT_GROUP = "doorstep.connectors"
_PACKAGES = ("connectors.sources", "connectors.sources.custom")

ConnectorT = TypeVar("ConnectorT", bound=type[BaseConnector[Any, Any]])

_registered: dict[str, type[BaseConnector[Any, Any]]] = {}


def register(connector: ConnectorT) -> ConnectorT:
    _registered[connector.manifest.type] = connector
    return connector


def installed_types() -> list[str]:
    return sorted({*_registered, *_bundled(), *_plugins()})


def connector_class(source_type: str) -> type[BaseConnector[Any, Any]]:
    if source_type not in _registered:
        _load(source_type)
    connector = _registered[source_type]
    if missing := ", ".join(sorted(connector.__abstractmethods__)):
        raise SettingError(f"the {source_type} source lacks {missing}", f"Add that to {connector.__name__}.")
    return connector


def _load(source_type: str) -> None:
    module = _bundled().get(source_type) or _plugins().get(source_type)
    if not module:
        known = installed_types()
        nearest = difflib.get_close_matches(source_type.lower(), known, n=1)
        hint = f'Did you mean "{nearest[0]}"? ' if nearest else ""
        raise SettingError(f"no source has the type {source_type!r}", f"{hint}Installed: {', '.join(known)}.")
    try:
        import_module(module)
    except ModuleNotFoundError as error:
        raise SettingError(
            f"the {source_type} source needs the module {error.name}", "Install the package that provides it."
        ) from None
    except Exception as error:
        raise SettingError(
            f"the {source_type} source failed to load ({error!r})", f"Mend or reinstall {module}."
        ) from None
    if source_type not in _registered:
        raise SettingError(
            f"{module} registers no source of the type {source_type!r}",
            "Put @register on its class, and give the manifest that type.",
        )


def _bundled() -> dict[str, str]:
    modules = {}
    for package in _PACKAGES:
        spec = find_spec(package)
        for found in pkgutil.iter_modules(spec.submodule_search_locations if spec else []):
            if not found.name.startswith("_") and f"{package}.{found.name}" not in _PACKAGES:
                modules[found.name] = f"{package}.{found.name}"
    return modules


def _plugins() -> dict[str, str]:
    return {point.name: point.module for point in entry_points(group=ENTRY_POINT_GROUP)}
