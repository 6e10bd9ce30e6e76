"""`doorstep parked`."""

import asyncio
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from connectors.cli import folders
from connectors.cli.exits import plain_errors
from connectors.cli.options import AsJson, ConfigOrFolder, RequiredConfig, SinkName, Timeout
from connectors.cli.output import print_json, table
from connectors.contract import printable
from connectors.operate import acting, each
from connectors.operate.inspecting import parked
from connectors.operate.times import local_time
from connectors.runtime.errors import DamagedError, ExitCode, ExitError
from connectors.runtime.store import Kind, Record

app = typer.Typer(no_args_is_help=True, help="See, export, replay or drop parked messages.")

Ids = Annotated[
    list[int] | None,
    typer.Argument(
        metavar="ID...", help="As `parked list` shows them.", show_default=False, min=1, max=2**63 - 1
    ),
]
All = Annotated[bool, typer.Option("--all", help="Every parked message.")]


@app.command("list")
def list_(
    config: ConfigOrFolder = None,
    copies: Annotated[bool, typer.Option("--copies", help="Also the safety copies.")] = False,
    sink: SinkName = None,
    as_json: AsJson = False,
) -> None:
    """List the parked messages, oldest first."""

    async def listed(config: Path | None) -> list[Record]:
        with parked.parked_store(config) as store:
            records = store.of_kind(Kind.PARKED, Kind.COPY) if copies else store.of_kind(Kind.PARKED)
            return parked.of_sink(store, records, sink)

    if folders.is_folder(config):
        with plain_errors():
            outcomes = asyncio.run(each.in_folder(config, listed))
        _print_all(outcomes, sink, as_json)
        folders.end(outcomes)
        return
    with plain_errors(config):
        records = asyncio.run(listed(config))
    if as_json:
        print_json([parked.summary(record) for record in records])
    else:
        print(_table(records) if records else _nothing(sink))


def _print_all(outcomes: each.Outcomes[list[Record]], sink: str | None, as_json: bool) -> None:
    """Prints a folder's parked messages. Ids are unique only within a connector, so each row names it."""
    owned = [(name, record) for name, records in outcomes.results.items() for record in records]
    if as_json:
        print_json([{"connector": name} | parked.summary(record) for name, record in owned])
    elif owned:
        header, rows = _rows([record for _, record in owned])
        print(
            table(("CONNECTOR", *header), [(name, *row) for (name, _), row in zip(owned, rows, strict=True)])
        )
    elif outcomes.results:
        print(
            _nothing(sink).removesuffix(".") + (" in those that could be read." if outcomes.errors else ".")
        )


@app.command()
def show(
    config: RequiredConfig,
    ids: Ids = None,
    everything: All = False,
    sink: SinkName = None,
    as_json: AsJson = False,
) -> None:
    """Show all that is known of parked messages, and the start of each body."""
    with plain_errors(config), parked.parked_store(config) as store:
        records = parked.chosen(store, _selection(ids, everything), sink)
        shown: list[dict[str, Any]] = [
            parked.summary(record)
            | {"damage": store.damage_of(record), "preview": parked.preview(store, record)}
            for record in records
        ]
    if as_json:
        print_json(shown)
    else:
        _print_entries(shown)
    if any(entry["damage"] for entry in shown):
        raise typer.Exit(ExitCode.NOT_DONE)


def _print_entries(shown: list[dict[str, Any]]) -> None:
    for entry in shown:
        preview = entry.pop("preview") or ""
        entry["since"] = local_time(entry["since"])
        if "sink" in entry:
            entry["sink"] = parked.sink_label(entry["sink"])
        print(table((), [(key, value) for key, value in entry.items() if value or value == 0]), end="\n\n")
        print(*map(printable, preview.splitlines()), sep="\n")
        print("… `doorstep parked export` writes all of it.\n" if entry["size"] > parked.PREVIEW else "")


@app.command()
def export(
    config: RequiredConfig,
    ids: Ids = None,
    everything: All = False,
    sink: SinkName = None,
    to: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write.")] = Path(),
) -> None:
    """Write each body to a file, byte for byte, with its details beside it."""
    damaged = False
    with plain_errors(config), parked.parked_store(config) as store:
        for record in parked.chosen(store, _selection(ids, everything), sink):
            try:
                print(parked.export(store, record, to))
            except DamagedError as error:
                damaged = True
                print(printable(str(error)), file=sys.stderr)
    if damaged:
        raise typer.Exit(ExitCode.NOT_DONE)


@app.command()
def replay(
    config: RequiredConfig,
    ids: Ids = None,
    everything: All = False,
    sink: SinkName = None,
    body: Annotated[Path | None, typer.Option(metavar="FILE", help="Send this in place of the body.")] = None,
    timeout: Timeout = 60,
    to_sink: Annotated[
        str | None,
        typer.Option("--to-sink", metavar="NAME", help="Where it goes, if its own sink is no longer there."),
    ] = None,
) -> None:
    """Deliver parked messages, under their own identity and correlation."""
    if body and len(ids or ()) != 1:
        raise typer.BadParameter("--body corrects one message: give one id")
    with plain_errors(config):
        records = _parked(config, ids, everything, sink)
        corrected = parked.corrected_body(body) if body else None
        asyncio.run(
            _for_each(config, records, "replay", timeout=timeout, body=corrected, **acting.for_sink(to_sink))
        )


@app.command()
def drop(
    config: RequiredConfig,
    ids: Ids = None,
    everything: All = False,
    sink: SinkName = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Delete parked messages for good. The journal records it."""
    with plain_errors(config):
        records = _parked(config, ids, everything, sink)
        if records and not yes:
            print(_table(records))
            typer.confirm(f"Delete these {len(records)}? There may be no other copy", abort=True)
        asyncio.run(_for_each(config, records, "drop"))


def _selection(ids: list[int] | None, everything: bool) -> list[int] | None:
    if bool(ids) == everything:
        raise typer.BadParameter("give either ids or --all")
    return ids or None


def _parked(config: Path, ids: list[int] | None, everything: bool, sink: str | None) -> list[Record]:
    with parked.parked_store(config) as store:
        records = parked.chosen(store, _selection(ids, everything), sink)
    if not records:
        print(_nothing(sink))
    return records


def _nothing(sink: str | None) -> str:
    return f"Nothing is parked for {printable(sink)}." if sink else "Nothing is parked."


async def _for_each(config: Path, records: list[Record], action: str, **arguments: Any) -> None:
    if not records:
        return
    left = 0
    async for outcome in acting.for_each(config, records, action, **arguments):
        if isinstance(outcome, ExitError):
            left += 1
            print(printable(str(outcome)), file=sys.stderr)
        else:
            print(outcome, flush=True)
    if left:
        raise typer.Exit(ExitCode.NOT_DONE)


def _table(records: list[Record]) -> str:
    return table(*_rows(records))


def _rows(records: list[Record]) -> tuple[Sequence[str], Sequence[Sequence[object]]]:
    rows = [
        (r.id, local_time(r.since), r.identity, r.size, r.reason or "safety copy", r.last_words[:80])
        for r in records
    ]
    header = ("ID", "SINCE", "IDENTITY", "BYTES", "WHY", "LAST WORDS")
    if not any(record.sink for record in records):
        return header, rows
    with_sinks = [(row[0], parked.sink_label(r.sink), *row[1:]) for r, row in zip(records, rows, strict=True)]
    return ("ID", "SINK", *header[1:]), with_sinks
