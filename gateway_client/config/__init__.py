"""Config files: their field types, how they are loaded, and how a mistake in one is reported."""

from gateway_client.config._errors import ConfigError, SettingError
from gateway_client.config._explain import tables_in
from gateway_client.config._fields import (
    Address,
    ConfigPath,
    Duration,
    Inherited,
    Period,
    Section,
    Size,
    TextList,
)
from gateway_client.config._files import read_secret, read_text, read_toml
from gateway_client.config._invisible import invisible_hint
from gateway_client.config._loading import load, secret_names, set_by_environment, validate, variable_for
from gateway_client.config._tls import TlsSettings
from gateway_client.config._urls import Url, check_proxy

__all__ = [
    "Address",
    "ConfigError",
    "ConfigPath",
    "Duration",
    "Inherited",
    "Period",
    "Section",
    "SettingError",
    "Size",
    "TextList",
    "TlsSettings",
    "Url",
    "check_proxy",
    "invisible_hint",
    "load",
    "read_secret",
    "read_text",
    "read_toml",
    "secret_names",
    "set_by_environment",
    "tables_in",
    "validate",
    "variable_for",
]
