"""Trying a connector out: `check`, `catalog`, `preview` and `--dry-run`. None of it sends or consumes."""
