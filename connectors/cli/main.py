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
        state,
        status,
        trace,
        units,
    )
    from connectors.cli.exits import Program
    from connectors.cli.options import Version

app = Program(no_args_is_help=True, pretty_exceptions_enable=False)

# The help shows the panels in the order of their first command.
for setting_up in (
    configure.init,
    check.check,
    catalog.catalog,
    catalog.preview,
    notify.notify,
    configure.types,
    configure.schema,
):
    app.command(rich_help_panel="Set up")(setting_up)
app.command("run", help="Run a connector of any type, or all those in a folder.", rich_help_panel="Run")(
    daemons.run_command(None)
)
app.command(rich_help_panel="Run")(units.units)
for watching in (status.status, trace.trace, console.console):
    app.command(rich_help_panel="Watch")(watching)
for action in (act.retry, act.park, act.reload, act.pause, act.resume, act.resend, act.skip):
    app.command(rich_help_panel="Act")(action)
app.add_typer(configure.config_app, name="config", rich_help_panel="Set up")
app.add_typer(state.app, name="state", rich_help_panel="Run")
app.add_typer(parked.app, name="parked", rich_help_panel="Act")
app.add_typer(door.app, name="door", rich_help_panel="The receiving end")
app.add_typer(extracts.app, name="extracts", rich_help_panel="The receiving end")


@app.callback()
def main(_: Version = False) -> None:
    """Deliver files and queue messages to an HTTP endpoint, and lose nothing.

    It also reads APIs and databases, and can publish tables. Start with `doorstep init file`.
    """
