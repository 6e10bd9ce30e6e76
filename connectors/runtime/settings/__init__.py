"""One connector's configuration. `load_settings` reads it, and `Settings` has a field for each table."""

from connectors.runtime.settings._loading import load_part, load_settings, locate, model_for
from connectors.runtime.settings._location import SHARED_STATE_MARK, Location
from connectors.runtime.settings._model import ENV_PREFIX, PART_PLACEHOLDERS, Settings
from connectors.runtime.settings._schema import settings_model
from connectors.runtime.settings._tables import HistorySettings, HttpSettings
from connectors.runtime.settings.delivery import DeliverySettings
from connectors.runtime.settings.sinks import ConfiguredSink

__all__ = [
    "ENV_PREFIX",
    "PART_PLACEHOLDERS",
    "SHARED_STATE_MARK",
    "ConfiguredSink",
    "DeliverySettings",
    "HistorySettings",
    "HttpSettings",
    "Location",
    "Settings",
    "load_part",
    "load_settings",
    "locate",
    "model_for",
    "settings_model",
]
