"""The rules for `_meta` and `_remote_attach`, and for names across extracts."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import get_args

from connectors.contract import QueryMode
from connectors.extracts.faults import ExtractError, Finding
from connectors.extracts.listing import META, REMOTE_ATTACH, Entry, Listing, columns_of, declaration
from connectors.extracts.reader import Reader, relation

_CLOCK_SKEW = timedelta(minutes=10)


def check_columns(reader: Reader, source: str, listing: Listing) -> Iterator[Finding]:
    for table, wanted in (("_meta", META), ("_remote_attach", REMOTE_ATTACH)):
        if table in listing.relations:
            found = declaration(columns_of(reader, relation(source, table)))
            if found != declaration(wanted):
                yield Finding(
                    f"{table} has the columns ({found})",
                    f"Give it exactly these, in this order: ({declaration(wanted)}).",
                )


def check_entries(listing: Listing) -> Iterator[Finding]:
    times = Counter((entry.name or "").lower() for entry in listing.entries)
    for entry in listing.entries:
        try:
            name = listing.usable_name(entry)
        except ExtractError as error:
            yield Finding.of(error, entry.name or "")
            continue
        if times.pop(name.lower(), 1) > 1:
            yield Finding("_meta lists it twice, case aside", "Keep one row for each table.", name)
        for cause, remedy in _wrong_values(entry, has_remotes=bool(listing.remotes)):
            yield Finding(cause, remedy, name)


def _wrong_values(entry: Entry, has_remotes: bool) -> Iterator[tuple[str, str]]:
    if entry.query_mode not in get_args(QueryMode):
        yield f"query_mode is {entry.query_mode!r}", f"Write one of {', '.join(get_args(QueryMode))}."
    for column, number in (("rows", entry.rows), ("size_bytes", entry.size_bytes)):
        if number is None or number < 0:
            yield f"{column} is {'NULL' if number is None else number}", "Write the true number."
        elif number and entry.query_mode == "remote":
            yield f"{column} is {number}, though it is remote", "Write 0."
    if entry.extracted_at is None:
        yield "extracted_at is NULL or no time", "Write when it was extracted, in UTC."
    elif not isinstance(entry.extracted_at, datetime) or (
        entry.extracted_at > datetime.now(UTC).replace(tzinfo=None) + _CLOCK_SKEW
    ):
        yield f"extracted_at is in the future, at {entry.extracted_at}", "Write UTC, not local time."
    if entry.query_mode == "remote" and not has_remotes:
        yield "it is remote, but _remote_attach has no row", "Add a row for the database that its view reads."


def check_remotes(reader: Reader, listing: Listing) -> Iterator[Finding]:
    """Checks the remotes, and attaches those that are allowed."""
    aliases = set()
    for remote in listing.remotes:
        if remote.secrets:
            yield Finding(
                f"the url of {remote.alias} holds a secret, which every reader can see",
                "Revoke it, and leave the new one to the reader's environment.",
            )
        if remote.extension == "keboola" and remote.url.endswith("/"):
            yield Finding(
                f"the url of {remote.alias} ends in a slash", "Remove it: the extension trips on it."
            )
        if remote.alias.lower() in aliases:
            yield Finding(
                f"_remote_attach has differing rows for {remote.alias}", "Keep one row for each alias."
            )
            continue
        aliases.add(remote.alias.lower())
        try:
            reader.attach_remote(remote)
        except ExtractError as error:
            yield Finding.of(error)
    yield from reader.warnings


def check_clashes(source: str, listings: dict[str, Listing]) -> Iterator[Finding]:
    """A clash between two extracts is reported for the later one in name order."""
    earlier = {other: listing for other, listing in listings.items() if other < source}
    owners = {(e.name or "").lower(): other for other, listing in earlier.items() for e in listing.entries}
    for entry in listings[source].entries:
        if entry.name and (other := owners.get(entry.name.lower())):
            yield Finding(
                f"{other} has a table of the same name, and only one gets a view",
                "Rename one of them, or give it a prefix.",
                entry.name,
            )
    remedy = "Give each remote an alias of its own."
    for remote in listings[source].remotes:
        alias = remote.alias.lower()
        if alias in map(str.lower, listings):
            yield Finding(f"the alias {remote.alias} is also a source's name", remedy)
        for other, listing in earlier.items():
            if any(r.alias.lower() == alias and not r.is_same_database(remote) for r in listing.remotes):
                yield Finding(f"{other} uses the alias {remote.alias} for another database", remedy)
