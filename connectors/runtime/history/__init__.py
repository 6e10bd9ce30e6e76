"""The events, kept on disk within a bounded size, for `doorstep trace` and for the journal.

`History` writes and reads them, in the format of `lines`. Older files move to the `archive`, each with an
`index`. A look-up finds messages by their `names`, and the `sieve` spares it from parsing most lines.
"""

from connectors.runtime.history._history import FILE_LIMIT, History

__all__ = ["FILE_LIMIT", "History"]
