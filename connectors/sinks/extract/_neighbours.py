"""The other extracts in a folder. Their reader puts all their tables in one namespace."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from connectors.extracts.faults import ExtractError
from connectors.extracts.folders import extracts_in
from connectors.extracts.listing import read_listing
from connectors.extracts.reader import new_reader
from connectors.extracts.remotes import Allowed

_DEADLINE = 10.0


def taken_names(extract: Path, tables: Collection[str]) -> Iterator[str]:
    """A sentence for each other extract that has one of these tables."""
    with suppress(ExtractError):  # The folder is not there yet.
        for other in extracts_in(extract.parent):
            if other.name != extract.name and (both := sorted(_tables_of(other).intersection(tables))):
                yield f"{other} has {', '.join(both)} too, and a reader shows only one table of a name"


def _tables_of(extract: Path) -> set[str]:
    """An unreadable extract counts as empty, since the reader ignores it too."""
    with suppress(ExtractError), new_reader(Allowed(), _DEADLINE) as reader:
        reader.attach_extract(extract, "other")
        return {entry.name.lower() for entry in read_listing(reader, "other").entries if entry.name}
    return set()
