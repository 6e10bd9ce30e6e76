"""Writing and editing a config, for `doorstep init` and the console's form."""
