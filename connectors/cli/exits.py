"""How a command ends: its exit code, and a plain line in place of a traceback."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import typer
from typer.models import CommandInfo

from connectors.runtime.errors import ExitError, explained_errors
from connectors.runtime.logs import make_log
from gateway_client import printable, systemd


class Program(typer.Typer):
    """A command that exits without the interpreter's shutdown.

    The native transport's thread can still be inside Python at that point, which aborts the process and
    replaces the exit code that systemd acts on. Everything of ours is closed by then.
    """

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        # To start faster, have Typer build only the named command. An unknown name keeps all, for
        # suggestions.
        named = [each for each in self.registered_commands if [_name_of(each)] == sys.argv[1:2]]
        if named and self.registered_callback and not (args or kwargs):
            self.registered_commands, self.registered_groups = named, []
        try:
            super().__call__(*args, **kwargs)
        except SystemExit as end:
            for stream in (sys.stdout, sys.stderr):
                with suppress(OSError):
                    stream.flush()
            os._exit(int(end.code or 0))


def _name_of(command: CommandInfo) -> str:
    return command.name or getattr(command.callback, "__name__", "")


@contextmanager
def plain_errors(
    config: Path | None = None, *, as_log: bool = False, connector: str | None = None
) -> Iterator[None]:
    """Turns an expected error into a message and an exit code. With `as_log` it is logged, except on a
    terminal.
    """
    try:
        with explained_errors(config):
            yield
    except ExitError as error:
        if as_log:
            systemd.notify(STATUS=" ".join(error.lines))
        for line in error.lines:
            if as_log and not sys.stderr.isatty():
                make_log(connector).error("exiting", detail=line, exit_code=int(error.code))
            else:
                print(printable(line), file=sys.stderr)
        raise typer.Exit(error.code) from None
