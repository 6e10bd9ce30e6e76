"""Commands that write and explain configs."""

import typer

app = typer.Typer()
