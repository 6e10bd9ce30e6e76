"""How a Python program talks to the platform: its queue door, its journal and a flow's ceiling."""

from gateway_client._backoff import Backoff, is_milestone
from gateway_client._door import Door, Preview
from gateway_client._journal import Journal
from gateway_client._keepalive import KeepAliveTransport
from gateway_client._message import CONTENT_TYPE, Message, new_correlation, wire_identity
from gateway_client._outcomes import Answer, Outcome
from gateway_client._settings import DoorSettings
from gateway_client._text import printable, public_url, quoted
from gateway_client.flow import MEMORY_GUARD, Ceiling
from gateway_client.template import Template, TemplateError

__all__ = [
    "CONTENT_TYPE",
    "MEMORY_GUARD",
    "Answer",
    "Backoff",
    "Ceiling",
    "Door",
    "DoorSettings",
    "Journal",
    "KeepAliveTransport",
    "Message",
    "Outcome",
    "Preview",
    "Template",
    "TemplateError",
    "is_milestone",
    "new_correlation",
    "printable",
    "public_url",
    "quoted",
    "wire_identity",
]
