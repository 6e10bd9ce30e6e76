"""The `doorstep` command."""

import typer

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Carry a queue or a directory to a platform's queue door."""
