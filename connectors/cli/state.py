"""`doorstep state`."""

from typing import Annotated

import typer

from connectors.cli.exits import plain_errors
from connectors.cli.options import Config
from connectors.contract import SettingError, StorageError
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.settings import load_settings

app = typer.Typer(no_args_is_help=True, help="Move a connector's state to the database of replicas, or back.")


@app.command()
def migrate(
    config: Config = None,
    to_local: Annotated[bool, typer.Option("--to-local", help="From the database to state_dir.")] = False,
) -> None:
    """Move the state from state_dir into the shared database. If it is interrupted, run it again."""
    with plain_errors(config):
        if not (settings := load_settings(config)).cluster.is_used:
            remedy = "Name the database in either direction, and remove [cluster] only after --to-local."
            raise SettingError("is missing", remedy, key="cluster.url_file")
        from connectors.operate.replicas.migration import Migration

        migration = Migration(settings)
        try:
            print(migration.to_local() if to_local else migration.to_shared())
        except StorageError as error:
            raise ExitError(ExitCode.TRY_LATER, f"{error} Run this command again to finish.") from None
