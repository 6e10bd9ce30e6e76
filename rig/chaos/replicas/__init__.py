"""Chaos for three replicas that share a source and a PostgreSQL."""
