"""The settings as a schema, a form and a reference, and which of them are secret."""
