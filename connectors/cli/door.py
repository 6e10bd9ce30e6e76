"""`doorstep door`: run the local door and see what it holds. Loaded at every start, so imports are late."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from connectors.cli.exits import plain_errors
from gateway_client.config import ConfigError, SettingError

if TYPE_CHECKING:
    from gateway_client.local_door import Listing, Records

app = typer.Typer(no_args_is_help=True, help="Run a door on this machine, and see what it holds.")

_TABLE_ROWS = 50
_CELL_WIDTH = 300

Config = Annotated[Path, typer.Argument(metavar="CONFIG", help="The door's TOML file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON array.")]
Flow = Annotated[str | None, typer.Option(metavar="NAME", help="Only this flow.")]
Limit = Annotated[
    int | None,
    typer.Option(
        min=0, metavar="N", help=f"The newest N; 0 for all. Default: {_TABLE_ROWS} in a table, all in JSON."
    ),
]
Row = dict[str, Any]


@app.command()
def serve(config: Config) -> None:
    """Take messages and journal batches until stopped."""
    from gateway_client import local_door

    with _mistakes_in(config):
        local_door.serve(local_door.load_settings(config))


@app.command()
def messages(
    config: Config,
    flow: Flow = None,
    limit: Limit = None,
    as_json: AsJson = False,
    body: Annotated[
        int | None, typer.Option(metavar="ID", help="Write this message's exact bytes to standard output.")
    ] = None,
) -> None:
    """List the stored messages, oldest first."""
    with _records(config) as records:
        if body is None:
            listing = records.messages(flow=flow, limit=_limit(limit, as_json), bodies=as_json)
            _show(listing, "messages", as_json, _message_row)
        elif (content := records.body(body)) is None:
            _fail(f"There is no message {body}. Leave out --body to see the ids.")
        elif sys.stdout.isatty():  # A terminal would obey escape sequences in the body.
            print(*map(_printable, content.decode(errors="backslashreplace").splitlines()), sep="\n")
        else:
            sys.stdout.buffer.write(content)


@app.command()
def journal(config: Config, flow: Flow = None, limit: Limit = None, as_json: AsJson = False) -> None:
    """List the connectors' events and the door's own, in order of time."""
    with _records(config) as records:
        _show(records.events(flow=flow, limit=_limit(limit, as_json)), "events", as_json, _journal_row)


@app.command()
def trace(
    config: Config,
    correlation: Annotated[str, typer.Argument(metavar="CORRELATION", help="32 hex digits.")],
    as_json: AsJson = False,
) -> None:
    """Follow one message, from its connector to the door's answer."""
    with _records(config) as records:
        if not _show(records.events(correlation=correlation.strip()), "events", as_json, _trace_row):
            _fail(f"No event has the correlation {correlation!r}. Copy one from `doorstep door messages`.")


@contextmanager
def _mistakes_in(config: Path) -> Iterator[None]:
    with plain_errors():
        try:
            yield
        except SettingError as error:
            raise ConfigError(error.at(config)) from None


@contextmanager
def _records(config: Path) -> Iterator["Records"]:
    from gateway_client.local_door import Records, load_data_dir

    with _mistakes_in(config), Records.open(load_data_dir(config)) as records:
        yield records


def _limit(limit: int | None, as_json: bool) -> int | None:
    return _TABLE_ROWS if limit is None and not as_json else limit or None


def _message_row(message: Row) -> Row:
    return {
        "id": message["id"],
        "time": message["time"][:19] + "Z",
        "flow": message["flow"],
        "size": message["size"],
        "correlation": message["correlation"],
        "file or identity": message["filename"] or message["identity"],
    }


def _journal_row(event: Row) -> Row:
    row = {key: event.get(key) for key in ("time", "origin", "event", "status", "flow", "correlation")}
    return row | {"detail": event.get("reason") or event.get("identity")}


def _trace_row(event: Row) -> Row:
    row = {key: event.get(key) for key in ("time", "origin", "event", "status")}
    rest = (f"{key}={value}" for key, value in event.items() if key not in (*row, "correlation"))
    return row | {"detail": " ".join(rest)}


def _show(listing: "Listing", noun: str, as_json: bool, to_row: Callable[[Row], Row]) -> int:
    """Print the listing and return its length."""
    shown = _print_json(listing.records) if as_json else _print_table(list(map(to_row, listing.records)))
    if listing.left_out:
        note = f"The newest {shown} of {shown + listing.left_out} {noun}. --limit 0 shows all."
        print(note, file=sys.stderr if as_json else sys.stdout)
    elif not shown and not as_json:
        print(f"No {noun}.")
    return shown


def _print_json(records: Iterator[Row]) -> int:
    count = 0
    for count, record in enumerate(records, 1):
        print("[" if count == 1 else ",", json.dumps(record), sep="\n", end="")
    print("\n]" if count else "[]")
    return count


def _print_table(rows: list[Row]) -> int:
    from rich.cells import cell_len

    if not rows:
        return 0
    # Padded by hand, since a table fitted to the terminal would cut or fold a correlation meant for copying.
    lines = [[key.upper() for key in rows[0]], *([_cell(value) for value in row.values()] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        print("  ".join(cells).rstrip())
    return len(rows)


def _cell(value: object) -> str:
    text = "-" if value is None else str(value)
    cut = f"... ({len(text) - _CELL_WIDTH} more characters in --json)" if len(text) > _CELL_WIDTH else ""
    return _printable(text[:_CELL_WIDTH]) + cut


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _fail(line: str) -> NoReturn:
    print(line, file=sys.stderr)
    raise typer.Exit(1)
