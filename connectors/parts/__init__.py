"""Takes one message apart: archives into members, and members into batches of records. See docs/parts.md."""

from connectors.parts._errors import PartsError
from connectors.parts._part import Part
from connectors.parts._parts_of import parts_of
from connectors.parts._settings import PartsSettings

__all__ = ["Part", "PartsError", "PartsSettings", "parts_of"]
