"""Two stand-ins for BigQuery: an emulator that runs SQL, and a fake that has costs and failures."""

from rig.bigquery._emulator import Emulator, install_emulator
from rig.bigquery._fake import FakeBigQuery, Plan

__all__ = ["Emulator", "FakeBigQuery", "Plan", "install_emulator"]
