"""A fake Keboola stack on loopback: the Storage API, and the three clouds that hold its exports."""

from rig.keboola._clouds import PROVIDERS
from rig.keboola._http import Request, Response
from rig.keboola._storage import Keboola
from rig.keboola._tables import StoredTable

__all__ = ["PROVIDERS", "Keboola", "Request", "Response", "StoredTable"]
