"""How a command ends: its exit code, and a plain line in place of a traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from gateway_client.config import ConfigError


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        print(error, file=sys.stderr)
        raise typer.Exit(78) from None
