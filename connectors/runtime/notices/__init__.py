"""Notifies people when a connector is in trouble, and when it recovers. Apprise is imported only if used."""
