"""`doorstep notify`."""

import os
from typing import Annotated

import typer

from connectors.cli.exits import plain_errors
from connectors.cli.options import Config
from connectors.operate import notifying
from connectors.runtime.errors import ExitCode

Ended = Annotated[
    bool, typer.Option("--ended", help="For systemd's ExecStopPost: tell of it, if the daemon has failed.")
]


def notify(config: Config = None, ended: Ended = False) -> None:
    """Send a test notice to each URL in notify.urls_file."""
    if ended:
        if how := _failure_under_systemd():
            notifying.tell_of_ending(config, how)
        return
    if config and os.path.isdir(config):
        raise typer.BadParameter("name one connector's config, not a folder")
    with plain_errors(config):
        outcomes = notifying.send_test(config)
    for label, is_sent in outcomes.items():
        print(f"{label}: sent" if is_sent else f"{label}: not taken. Check the URL, its login and its host.")
    if not all(outcomes.values()):
        raise typer.Exit(ExitCode.TRY_LATER)


def _failure_under_systemd() -> str | None:
    result, status = os.environ.get("SERVICE_RESULT", "success"), os.environ.get("EXIT_STATUS", "")
    # A signal without a status has hit the unit's pre-start check, which is what a stop at that moment does.
    if result == "success" or (result == "signal" and not status):
        return None
    if result == "exit-code":
        # There is no status if the pre-start check has failed.
        return notifying.how_it_ended(int(status) if status.isdigit() else ExitCode.CONFIG)
    causes = {"watchdog": "it hung, and was killed", "oom-kill": "it ran out of memory, and was killed"}
    return causes.get(result, f"it was killed ({result}{f', {status}' if status else ''})")
