"""The examples, imported with no trace in the registries, whose lists other tests compare."""

import importlib
from unittest.mock import patch

from connectors.contract import _registry


def imported(module):
    with patch.dict(_registry._registered), patch.dict(_registry._registered_sinks):
        return importlib.import_module(module)
