"""Which sources and sinks there are."""

from typing import Any, TypeVar

from connectors.contract._catalogue import Catalogue
from connectors.contract._connector import BaseConnector
from connectors.contract._sink_manifest import SinkManifest
from gateway_client.config import SettingError

ENTRY_POINT_GROUP = "doorstep.connectors"
SINK_ENTRY_POINT_GROUP = "doorstep.sinks"

ConnectorT = TypeVar("ConnectorT", bound=type[BaseConnector[Any, Any]])

_registered: dict[str, type[BaseConnector[Any, Any]]] = {}
_registered_sinks: dict[str, SinkManifest[Any]] = {}


def register(connector: ConnectorT) -> ConnectorT:
    _registered[connector.manifest.type] = connector
    return connector


def installed_types() -> list[str]:
    return _sources().types()


def connector_class(source_type: str) -> type[BaseConnector[Any, Any]]:
    connector = _sources().get(source_type)
    if missing := ", ".join(sorted(connector.__abstractmethods__)):
        raise SettingError(f"the {source_type} source lacks {missing}", f"Add that to {connector.__name__}.")
    return connector


def register_sink(manifest: SinkManifest[Any]) -> None:
    _registered_sinks[manifest.type] = manifest


def installed_sinks() -> list[str]:
    return _sinks().types()


def sink_manifest(sink_type: str) -> SinkManifest[Any]:
    return _sinks().get(sink_type)


def _sources() -> Catalogue[type[BaseConnector[Any, Any]]]:
    packages = ("connectors.sources", "connectors.sources.custom")
    remedy = "Put @register on its class, and give the manifest that type."
    return Catalogue("source", _registered, packages, ENTRY_POINT_GROUP, remedy)


def _sinks() -> Catalogue[SinkManifest[Any]]:
    remedy = "Call register_sink in it, with a manifest of that type."
    return Catalogue("sink", _registered_sinks, ("connectors.sinks",), SINK_ENTRY_POINT_GROUP, remedy)
