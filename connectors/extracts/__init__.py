"""Reading a folder of extracts, ours or not. All but `names` needs DuckDB."""
