"""`doorstep console`."""

from pathlib import Path
from typing import Annotated

import typer

from connectors.cli.exits import plain_errors


def console(
    folder: Annotated[Path, typer.Argument(metavar="CONFIG_DIR", help="The folder of connectors' configs.")],
    listen: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to serve.")] = "127.0.0.1:8470",
    token_file: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Holds the token that signs in. Made if missing. Default: in the user's state folder.",
        ),
    ] = None,
    hosts: Annotated[
        list[str] | None,
        typer.Option("--host", metavar="NAME", help="A further name that it is reached by. Repeatable."),
    ] = None,
) -> None:
    """Serve the web console: watch the connectors in a folder, act on them, and add more."""
    from connectors.console import server

    with plain_errors():
        server.serve(folder, listen, token_file, hosts or ())
