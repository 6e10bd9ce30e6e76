"""One connector's process: its settings, pump, state and events."""
