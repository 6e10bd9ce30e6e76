"""The `doorstep` command."""

import typer

from connectors.cli import door

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(door.app, name="door")


@app.callback()
def main() -> None:
    """Carry a queue or a directory to a platform's queue door."""
