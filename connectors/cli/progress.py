"""The progress bar of `--once` on a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from connectors.runtime.assembly import Assembly
from connectors.runtime.daemon import Watcher


@contextmanager
def progress_bar(name: str) -> Iterator[Watcher]:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True)) as progress:
        task = progress.add_task(name, total=None)

        def update(parts: Assembly) -> None:
            custody, backlog = parts.pump.custody, parts.context.status.backlog
            total = None if backlog is None else custody.settled + len(custody.jobs) + backlog
            progress.update(task, completed=custody.settled, total=total)

        yield update
