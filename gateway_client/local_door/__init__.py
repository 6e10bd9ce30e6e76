"""The platform as a connector sees it, for one machine: a queue door, a journal and a durable store."""

from gateway_client.local_door._records import Listing, Records
from gateway_client.local_door._server import serve
from gateway_client.local_door._settings import LocalDoorSettings, load_data_dir, load_settings

__all__ = ["Listing", "LocalDoorSettings", "Records", "load_data_dir", "load_settings", "serve"]
