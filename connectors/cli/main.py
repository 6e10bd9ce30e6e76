"""The `doorstep` command."""

from connectors.cli import quick_start

quick_start.find_modules_by_name()
with quick_start.without_collections():
    from connectors.cli import (
        act,
        catalog,
        check,
        configure,
        console,
        daemons,
        door,
        extracts,
        notify,
        parked,
        status,
        trace,
        units,
    )
    from connectors.cli.exits import Program
    from connectors.cli.options import Version

app = Program(no_args_is_help=True, pretty_exceptions_enable=False)
app.command("run", help="Run a connector of any type, or all those in a folder.")(daemons.run_command(None))
app.command()(check.check)
app.command()(catalog.catalog)
app.command()(catalog.preview)
app.command()(status.status)
app.command()(trace.trace)
app.command()(console.console)
app.command()(notify.notify)
for action in (act.park, act.retry, act.reload, act.pause, act.resume, act.resend, act.skip):
    app.command()(action)
app.add_typer(configure.app)
app.command()(units.units)
app.add_typer(parked.app, name="parked")
app.add_typer(door.app, name="door")
app.add_typer(extracts.app, name="extracts")


@app.callback()
def main(_: Version = False) -> None:
    """Carry a queue, a directory or an API's changes to a platform's queue door."""
