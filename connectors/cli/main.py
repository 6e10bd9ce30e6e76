"""The `doorstep` command."""

import typer

from connectors.cli import check, daemons, door
from connectors.cli.options import Version

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.command("run", help="Run one connector, of any type.")(daemons.run_command(None))
app.command()(check.check)
app.add_typer(door.app, name="door")


@app.callback()
def main(_: Version = False) -> None:
    """Carry a queue or a directory to a platform's queue door."""
