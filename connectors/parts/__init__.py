"""Takes a message apart into archive members and batches of records. See docs/reference/parts.md."""

from connectors.parts._errors import PartsError
from connectors.parts._part import Part
from connectors.parts._parts_of import parts_of
from connectors.parts._settings import PartsSettings

__all__ = ["Part", "PartsError", "PartsSettings", "parts_of"]
