"""The progress bar of `--once` on a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)

from connectors.operate.figures import progress_of
from connectors.runtime.assembly import Assembly
from connectors.runtime.daemon import Watcher
from connectors.runtime.snapshot import splitting_of


@contextmanager
def progress_bar(name: str, *, has_parts: bool) -> Iterator[Watcher]:
    columns: list[ProgressColumn] = [
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    ]
    if has_parts:
        columns.append(TextColumn("{task.fields[parent]}", markup=False))
    with Progress(*columns, console=Console(stderr=True)) as progress:
        task = progress.add_task(name, total=None, parent="")

        def update(parts: Assembly) -> None:
            custody, backlog = parts.pump.custody, parts.context.status.backlog
            total = None if backlog is None else custody.settled + len(custody.jobs) + backlog
            parent = splitting_of(parts.router) if parts.router else None
            # The `+ 1` keeps this below 1: a parent that has been read to its end is not yet settled.
            share = (parent.read or 0) / (parent.size + 1) if parent else 0
            words = progress_of(parent) if parent else ""
            progress.update(task, completed=custody.settled + share, total=total, parent=words)

        yield update
