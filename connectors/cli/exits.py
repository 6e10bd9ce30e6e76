"""How a command ends: its exit code, and a plain line in place of a traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from connectors.runtime.errors import ExitError, explained_errors
from connectors.runtime.logs import make_log
from gateway_client import printable


@contextmanager
def plain_errors(config: Path | None = None, *, as_log: bool = False) -> Iterator[None]:
    """With `as_log`, the line is one more entry in a daemon's log, unless a person is watching."""
    try:
        with explained_errors(config):
            yield
    except ExitError as error:
        for line in error.lines:
            if as_log and not sys.stderr.isatty():
                make_log(None).error("exiting", detail=line, exit_code=int(error.code))
            else:
                print(printable(line), file=sys.stderr)
        raise typer.Exit(error.code) from None
