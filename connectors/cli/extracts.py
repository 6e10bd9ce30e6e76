"""`doorstep extracts`."""

import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from enum import StrEnum
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from connectors.cli.exits import plain_errors
from connectors.cli.options import AsJson, Timeout
from connectors.cli.output import print_json, table
from connectors.contract import printable
from connectors.extracts.faults import ExtractError
from connectors.extracts.folders import absolute, extracts_in, is_extract
from connectors.extracts.remotes import Allowed
from connectors.runtime.errors import ExitCode, ExitError

if TYPE_CHECKING:
    from connectors.extracts.query import Result
    from connectors.extracts.verify import Report

app = typer.Typer(no_args_is_help=True, help="Rebuild, verify and query a folder of extracts.")

TABLE_ROWS = 1000
"""The most rows in a table, which has to be held in memory to be aligned."""


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


Folder = Annotated[
    Path, typer.Argument(metavar="DIR", help="The folder of extracts, or one extract's.", show_default=False)
]
Master = Annotated[Path | None, typer.Option(metavar="FILE", help="The master, if not DIR/master.duckdb.")]
Extensions = Annotated[
    list[str] | None,
    typer.Option("--allow-extension", metavar="NAME", help="Replaces the allowed extensions. Repeatable."),
]
TokenEnvs = Annotated[
    list[str] | None,
    typer.Option(
        "--allow-token-env", metavar="NAME", help="Replaces the allowed token variables. Repeatable."
    ),
]
Folders = Annotated[
    list[str] | None,
    typer.Option("--allow-folder", metavar="FOLDER", help="Files may also be read there. Repeatable."),
]
Install = Annotated[bool, typer.Option("--install", help="Download the allowed extensions that are missing.")]


@app.command()
def rebuild(
    folder: Folder,
    only: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="Read this one; the others keep their views.")
    ] = None,
    master: Master = None,
    extensions: Extensions = None,
    token_envs: TokenEnvs = None,
    folders: Folders = None,
    install: Install = False,
    timeout: Timeout = 60,
) -> None:
    """Build one master database, with a view for each table of each extract."""
    with _explained():
        from connectors.extracts import master as masters

        if is_extract(folder):
            folder, only = absolute(folder).parent, only or absolute(folder).name
        extracts_in(folder)  # Fail here, or a wrong DIR is reported as an unwritable master.
        allowed = _allowed(extensions, token_envs, folders, install)
        try:
            rebuilt = masters.rebuild(folder, only, master=master, allowed=allowed, timeout=timeout)
        except TimeoutError as error:
            raise ExitError(ExitCode.TRY_LATER, f"{error}. Try again, or raise --timeout.") from None
        except OSError as error:
            remedy = "" if error.errno is None else ". Check its folder's rights and space, or use --master."
            raise ExitError(ExitCode.NOT_DONE, f"The master was not written: {error}{remedy}") from None
    _complain("error", rebuilt.problems)
    _complain("warning", rebuilt.warnings)
    views, sources = _count(len(rebuilt.views), "view"), _count(len({*rebuilt.views.values()}), "source")
    print(
        printable(f"{rebuilt.master} has {views} of {sources}. To open it, run {rebuilt.script} in DuckDB.")
    )
    if rebuilt.problems:
        raise typer.Exit(ExitCode.NOT_DONE)


@app.command()
def verify(
    folder: Folder,
    reader_dir: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The folder of extracts as their reader sees it.")
    ] = None,
    as_json: AsJson = False,
    extensions: Extensions = None,
    token_envs: TokenEnvs = None,
    folders: Folders = None,
    install: Install = False,
    timeout: Timeout = 600,
) -> None:
    """Check extracts, ours or not, strictly against the contract. Changes nothing."""
    with _explained():
        from connectors.extracts import verify as verifying

        allowed = _allowed(extensions, token_envs, folders, install)
        reports = verifying.verify(folder, allowed, timeout, reader_dir)
    if as_json:
        print_json([{**asdict(r), "extract": str(r.extract), "passed": r.passed} for r in reports])
    else:
        _show_reports(reports)
    if not all(report.passed for report in reports):
        raise typer.Exit(ExitCode.NOT_DONE)


@app.command()
def query(
    folder: Folder,
    sql: Annotated[str, typer.Argument(metavar="SQL", help="One SELECT, or - to read it from stdin.")],
    form: Annotated[
        Format, typer.Option("--format", help=f"A table shows {TABLE_ROWS} rows; CSV and JSON stream all.")
    ] = Format.TABLE,
    master: Master = None,
    extensions: Extensions = None,
    token_envs: TokenEnvs = None,
    folders: Folders = None,
    install: Install = False,
    timeout: Timeout = 600,
) -> None:
    """Run a query over the extracts as they are now. Needs no rebuild, and changes nothing."""
    with _explained():
        from connectors.extracts import formats
        from connectors.extracts.query import open_tables

        sql = sys.stdin.read() if sql == "-" else sql
        with open_tables(
            folder, _allowed(extensions, token_envs, folders, install), timeout, master
        ) as tables:
            _complain("warning", tables.problems)
            result = tables.select(sql, formats.as_text_tree if form is Format.JSON else formats.as_text)
            if form is Format.TABLE:
                _show_table(result)
            elif form is Format.JSON:
                _print_lines(formats.json_lines(result.columns, result.rows))
            else:
                escape = printable if sys.stdout.isatty() else str
                rows = chain([[name for name, _ in result.columns]], result.rows)
                _print_lines(formats.csv_line(row, escape) for row in rows)


@contextmanager
def _explained() -> Iterator[None]:
    with plain_errors():
        if not find_spec("duckdb"):
            raise ExitError(ExitCode.NOT_DONE, "Extracts need DuckDB. Install Doorstep's extra `extract`.")
        # A busy DuckDB does not let Python handle Ctrl-C, and these commands are safe to kill.
        handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
        try:
            yield
        except ExtractError as error:
            raise ExitError(ExitCode.NOT_DONE, str(error)) from None
        finally:
            signal.signal(signal.SIGINT, handler)


def _allowed(
    extensions: list[str] | None, token_envs: list[str] | None, folders: list[str] | None, install: bool
) -> Allowed:
    allowed = Allowed.from_environment()
    return replace(
        allowed,
        extensions=tuple(extensions or allowed.extensions),
        token_envs=tuple(token_envs or allowed.token_envs),
        folders=tuple(folders or ()),
        install=install,
    )


def _show_reports(reports: "list[Report]") -> None:
    for report in reports:
        name = printable(report.extract.name)
        for finding in report.findings:
            level, colour = ("error", "red") if finding.is_error else ("warning", "yellow")
            typer.echo(f"{typer.style(f'{level:8}', fg=colour)} {name}: {finding}")
        if report.passed:
            typer.echo(f"{typer.style('passed  ', fg='green')} {name}: {_count(report.tables, 'table')}")
    typer.echo(f"{sum(report.passed for report in reports)} of {len(reports)} passed.")


def _show_table(result: "Result") -> None:
    rows = [["NULL" if cell is None else cell for cell in row] for row in islice(result.rows, TABLE_ROWS + 1)]
    print(table([name for name, _ in result.columns], rows[:TABLE_ROWS]))
    if len(rows) > TABLE_ROWS:
        _complain("warning", [f"These are the first {TABLE_ROWS} rows. For all, use --format csv or json."])


def _print_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)


def _complain(level: str, sentences: Iterable[str]) -> None:
    for sentence in sentences:
        print(f"{level}: {printable(sentence)}", file=sys.stderr)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
