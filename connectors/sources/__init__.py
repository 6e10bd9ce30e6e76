"""A module or folder for each source. Its name is the source's type."""
