"""Tells people when a connector is in trouble, and when that is over. Apprise is imported only if used."""
