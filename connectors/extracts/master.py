"""The master: one database with a view for each table of each extract."""

from dataclasses import dataclass
from pathlib import Path

import duckdb

from connectors.contract import printable, sql_identifier, sql_text
from connectors.extracts.catalog import Catalog, Claims, previous_master
from connectors.extracts.faults import ExtractError
from connectors.extracts.folders import DATABASE, MASTER, absolute, extracts_in, is_extract
from connectors.extracts.reader import Reader
from connectors.extracts.remotes import Allowed, Remote
from connectors.extracts.writing import locked, new_database, seal

TIMEOUT = 60.0


@dataclass(frozen=True)
class Rebuilt:
    master: Path
    script: Path
    """An SQL script that attaches the master and everything that its views read."""
    views: dict[str, str]
    """The source of each view, by the view's name."""
    problems: list[str]
    """What was left out and why, in printable sentences."""
    warnings: list[str]


def rebuild(
    folder: Path,
    only: str | None = None,
    *,
    master: Path | None = None,
    allowed: Allowed | None = None,
    timeout: float = TIMEOUT,
) -> Rebuilt:
    """With `only`, the other sources keep their views; if there is no master yet, all are read.

    Raises `OSError` if the master cannot be written, or another rebuild holds it for `timeout` seconds.
    """
    master = absolute(master or folder / MASTER)
    script = master.with_suffix(".sql")
    if master.suffix != ".duckdb" or master.name == DATABASE:
        raise OSError(f"{master.name} cannot name a master. Use a name like {MASTER}.")
    try:
        with locked(master.with_name(f".{master.name}.lock"), timeout):
            with new_database(master) as db:
                reader = Reader(db, allowed or Allowed.from_environment(), timeout)
                problems = _fill(reader, folder, only, master)
                views = dict(
                    reader.rows("SELECT table_name, source FROM _tables WHERE has_view ORDER BY ALL")
                )
                remotes = [Remote(*row) for row in reader.rows("SELECT * EXCLUDE source FROM _remotes")]
            _publish(script, _script(absolute(folder), master, set(views.values()), remotes))
    except (duckdb.Error, ExtractError) as error:
        raise OSError(printable(str(error))) from None
    return Rebuilt(master, script, views, problems, list(map(str, reader.warnings)))


def _fill(reader: Reader, folder: Path, only: str | None, master: Path) -> list[str]:
    neighbours = extracts_in(folder)
    extracts = {extract.name: extract for extract in neighbours}
    with previous_master(reader, master) as claims:
        catalog = Catalog(reader, claims or Claims(), neighbours)
        owners = {source for source, _ in claims.tables.values()} if claims else set()
        if only is not None and only not in {*extracts, *owners}:
            catalog.problems.append(
                printable(f"Left out the source {only}: {folder} has no such extract. Check its name.")
            )
        if claims and only is not None:
            catalog.start_from_previous(kept=extracts.keys() - {only})
            extracts = {name: extract for name, extract in extracts.items() if name == only}
        else:
            catalog.start_empty()
    catalog.add(extracts)
    return catalog.problems


def _script(folder: Path, master: Path, sources: set[str], remotes: list[Remote]) -> str:
    """The remotes come last, so that one that fails leaves the rest usable."""
    lines = [
        "-- Written by each rebuild. Run it in an in-memory DuckDB to query the master.",
        *(
            f"ATTACH {sql_text(folder / source / DATABASE)} AS {sql_identifier(source)} (READ_ONLY);"
            for source in sorted(sources)
            if is_extract(folder / source)
        ),
        f"ATTACH {sql_text(master)} AS master (READ_ONLY);",
        "USE master;",
    ]
    for remote in {remote.alias.lower(): remote for remote in remotes}.values():
        if remote.secrets:
            lines.append(f"-- Attach {remote.alias} yourself: its url holds a secret.")
            continue
        if remote.extension != "duckdb":
            lines.append(f"LOAD {sql_identifier(remote.extension)};")
        lines.append(remote.attach_statement(f"getvariable({sql_text(remote.token_env)})") + ";")
    return "".join(f"{line}\n" for line in lines)


def _publish(script: Path, text: str) -> None:
    if script.is_file() and script.read_bytes() == text.encode():
        return
    staged = script.with_name(f"{script.name}.tmp")
    staged.write_text(text, "utf-8")
    seal(staged)
    staged.replace(script)
