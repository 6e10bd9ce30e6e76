"""Replicas of one connector, which share its work and its state through PostgreSQL.

A `replica` keeps a lease (`membership`), and works in terms. During a term its claims stay the same. When
they must change, it finishes its requests, and is assembled anew from the shared `storage`, just as a single
daemon is after a restart. Nothing here is imported without a `[cluster]` table.
"""
