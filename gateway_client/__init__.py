"""How a Python program talks to the platform."""
