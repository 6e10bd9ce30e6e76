"""An extract as a sink. Only `settings` may be imported without DuckDB."""
