"""Everything that the author of a source or a sink needs, and nothing of the runtime."""

from connectors.contract._connector import BaseConnector, CatalogEntry, Manifest, SourceSettings
from connectors.contract._context import Context, Log, SinkState, SinkView, SourceStatus
from connectors.contract._errors import (
    CredentialError,
    ErrorClass,
    PermanentError,
    TooLargeError,
    UnsupportedError,
)
from connectors.contract._items import CaughtUp, Failed, Item, Lease, Oversize, RawItem, StreamEvent
from connectors.contract._registry import connector_class, installed_types, register
from connectors.contract._sink import Sink
from connectors.contract._stages import Stage, Verdict
from gateway_client import Answer, Backoff, Message, Outcome, printable
from gateway_client.config import Address, ConfigPath, Duration, Period, SettingError, TextList, TlsSettings

__all__ = [
    "Address",
    "Answer",
    "Backoff",
    "BaseConnector",
    "CatalogEntry",
    "CaughtUp",
    "ConfigPath",
    "Context",
    "CredentialError",
    "Duration",
    "ErrorClass",
    "Failed",
    "Item",
    "Lease",
    "Log",
    "Manifest",
    "Message",
    "Outcome",
    "Oversize",
    "Period",
    "PermanentError",
    "RawItem",
    "SettingError",
    "Sink",
    "SinkState",
    "SinkView",
    "SourceSettings",
    "SourceStatus",
    "Stage",
    "StreamEvent",
    "TextList",
    "TlsSettings",
    "TooLargeError",
    "UnsupportedError",
    "Verdict",
    "connector_class",
    "installed_types",
    "printable",
    "register",
]
