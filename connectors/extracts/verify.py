"""Checking extracts, ours or not, strictly against the contract, even while they are being published."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import sleep
from typing import NamedTuple

from connectors.extracts.check_files import DataFiles, check_database_file, check_strays, identities
from connectors.extracts.check_listing import check_clashes, check_columns, check_entries, check_remotes
from connectors.extracts.check_rows import StoredTable
from connectors.extracts.faults import ExtractError, Finding, warning
from connectors.extracts.folders import check_source_name, extracts_at
from connectors.extracts.listing import Listing, read_listing
from connectors.extracts.reader import Reader, new_reader
from connectors.extracts.remotes import Allowed
from connectors.extracts.view_paths import paths_in

PAUSE = 2.0
"""`_meta` and the files cannot change atomically, so they may disagree for this long."""
MOST_LOOKS = 12
_STRAYS = ""
"""The key for findings about stray files, which belong to no table."""


@dataclass(frozen=True)
class Report:
    extract: Path
    tables: int
    findings: list[Finding]

    @property
    def passed(self) -> bool:
        return not any(finding.is_error for finding in self.findings)


class _Doubt(NamedTuple):
    """Findings that a publish in progress could also explain."""

    findings: list[Finding]
    state: object = None
    """A value that changes when the table is published again."""


@dataclass
class _Look:
    listing: Listing | None = None
    certain: list[Finding] = field(default_factory=list)
    doubts: dict[str, _Doubt] = field(default_factory=dict)


def verify(folder: Path, allowed: Allowed, timeout: float, reader_dir: Path | None = None) -> list[Report]:
    """`folder` holds extracts, or is one. `reader_dir` is the folder of extracts as their reader sees it."""
    found = extracts_at(folder)
    inspections = [_Inspection(extract, found, allowed, timeout, reader_dir) for extract in found]
    looks = [inspection.look() for inspection in inspections]
    listings = {e.name: look.listing for e, look in zip(found, looks, strict=True) if look.listing}
    reports = []
    for inspection, look in zip(inspections, looks, strict=True):
        findings = [*look.certain, *inspection.confirmed(look.doubts)]
        if look.listing:
            findings += check_clashes(inspection.extract.name, listings)
        tables = len(look.listing.entries) if look.listing else 0
        reports.append(Report(inspection.extract, tables, list(dict.fromkeys(findings))))
    return reports


@dataclass(frozen=True)
class _Inspection:
    extract: Path
    neighbours: list[Path]
    allowed: Allowed
    timeout: float
    reader_dir: Path | None

    def look(self, subjects: Collection[str] | None = None) -> _Look:
        look = _Look(certain=list(check_database_file(self.extract)))
        source = self.extract.name
        try:
            check_source_name(source, self.neighbours)
        except ExtractError as error:
            look.certain.append(Finding.of(error))
            source = "misnamed extract"
        try:
            with new_reader(self.allowed, self.timeout) as reader:
                reader.attach_extract(self.extract, source)
                look.listing = listing = read_listing(reader, source)
                with reader.step("it cannot be checked to the end", "Publish it again."):
                    look.certain += [*check_columns(reader, source, listing), *check_entries(listing)]
                    of_remotes = list(check_remotes(reader, listing))
                    look.certain += of_remotes
                    reader.confine([self.extract])
                    paths = {name: paths_in(reader, sql) for name, sql in listing.relations.items() if sql}
                look.certain += _check_paths(paths, self.reader_dir, self.extract)
                if len(of_remotes) == len(reader.warnings):
                    look.certain += _check_remote_views(reader, source, listing)
                look.doubts = self._check_files(reader, source, listing, paths, subjects)
        except ExtractError as error:
            look.certain.append(Finding.of(error))
        return look

    def confirmed(self, doubts: dict[str, _Doubt]) -> Iterator[Finding]:
        """The findings that persist after a pause in which their table was not published."""
        for _ in range(MOST_LOOKS - 1):
            if not doubts:
                return
            sleep(PAUSE)
            look = self.look(doubts.keys())
            if not look.listing:
                yield from look.certain
                return
            for subject, doubt in list(look.doubts.items()):
                if doubt == doubts[subject]:
                    yield from look.doubts.pop(subject).findings
            doubts = look.doubts
        for subject, doubt in doubts.items():
            yield warning(
                f"it changed at each of {MOST_LOOKS} looks. Unconfirmed: {doubt.findings[0].cause}",
                "Verify it again while its connector is paused.",
                subject,
            )

    def _check_files(
        self,
        reader: Reader,
        source: str,
        listing: Listing,
        paths: dict[str, list[str]],
        subjects: Collection[str] | None,
    ) -> dict[str, _Doubt]:
        stored = {}
        for entry in listing.entries:
            with suppress(ExtractError):  # `check_entries` has reported that error.
                if entry.query_mode != "remote":
                    stored[listing.usable_name(entry)] = entry
        doubts = {}
        for name, entry in stored.items():
            if (subjects is None or name in subjects) and not any(map(_is_relative, paths.get(name, ()))):
                files = DataFiles.of(self.extract, name)
                state = (entry, listing.relations[name], identities(files.paths))
                table = StoredTable(
                    reader, self.extract, source, name, entry, files, paths.get(name), self.reader_dir
                )
                try:
                    doubts[name] = _Doubt(list(table.check()), state)
                except OSError as error:
                    doubts[name] = _Doubt([Finding(str(error), "Publish it again.", name)], state)
        if subjects is None or _STRAYS in subjects:
            listed = {entry.name or "" for entry in listing.entries}
            kept_here = {entry.name or "" for entry in listing.entries if entry.query_mode != "remote"}
            doubts[_STRAYS] = _Doubt(list(check_strays(self.extract, kept_here, listed)))
        return {subject: doubt for subject, doubt in doubts.items() if doubt.findings}


def _is_relative(path: str) -> bool:
    return not os.path.isabs(path) and "://" not in path


def _check_paths(paths: dict[str, list[str]], reader_dir: Path | None, extract: Path) -> Iterator[Finding]:
    if reader_dir and reader_dir != extract.parent:
        yield warning(
            f"views on {reader_dir} were not run, but the files that they name were read",
            "To run them, verify where the reader is.",
        )
    for view, named in paths.items():
        if relative := next(filter(_is_relative, named), None):
            cause = f"its view reads {relative}, which works from one working directory only"
            yield Finding(cause, "Write the absolute path.", view)


def _check_remote_views(reader: Reader, source: str, listing: Listing) -> Iterator[Finding]:
    """Binds the remote views without reading them, since reading may cost money."""
    for entry in listing.entries:
        if entry.query_mode == "remote" and entry.name in listing.relations:
            try:
                reader.bind_view(source, entry.name)
            except ExtractError as error:
                yield Finding.of(error, entry.name)
