"""An operator's own sources. A module put here is found by its name, like the bundled ones."""
