"""Doorstep: connector daemons, each carrying one source to one sink."""
