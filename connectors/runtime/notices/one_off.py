"""Notices that no running daemon sends: a test, and the one that says that a daemon has ended."""

from concurrent.futures import wait
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from connectors.contract import SettingError
from connectors.runtime import small_files
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.logs import make_log
from connectors.runtime.notices.notice import Notice, Trouble
from connectors.runtime.notices.notifier import Told
from connectors.runtime.notices.settings import NotifySettings
from connectors.runtime.notices.troubles import command
from connectors.runtime.settings import Location, load_part
from connectors.runtime.state import StateDirectory
from gateway_client.config import ConfigError

_CAUSES = {
    ExitCode.CREDENTIAL: "a credential was refused. It stays down until that is mended",
    ExitCode.CONFIG: "its config or its state cannot be used. It stays down until that is mended",
    ExitCode.TRY_LATER: "its source, its sink or its disk was unavailable",
}


class _Addressed(Location):
    """The rest of the config may be what is wrong."""

    notify: NotifySettings = Field(default_factory=NotifySettings)


def send_test(config: Path | None) -> dict[str, bool]:
    """Whether each recipient took it, by its label."""
    settings = load_part(_Addressed, config)
    if not settings.notify.urls_file:
        raise SettingError("is missing", "Name a file of Apprise URLs, one a line.", key="notify.urls_file")
    test = Trouble("a test", f"This comes from {command('notify', config)}.", "Nothing is wrong.")
    return _send(settings.notify.urls_file, Notice(settings.name, [test]))


def how_it_ended(exit_code: int) -> str:
    """A negative code is a signal's number."""
    if exit_code < 0:
        return f"it was killed by signal {-exit_code}"
    return next(
        (why for code, why in _CAUSES.items() if code == exit_code), f"it ended with exit code {exit_code}"
    )


def tell_of_ending(config: Path | None, how: str) -> None:
    """Once, however often it is restarted and ends again. It never fails: the ending has its own report."""
    try:
        settings = load_part(_Addressed, config)
    except ConfigError as error:
        if any(key.startswith("notify") for key in error.mistakes):
            make_log(None).warning(
                "notice_failed", detail=f"Nobody is told that the daemon has ended. {error}"
            )
        return
    with suppress(SettingError, ExitError):
        state = StateDirectory(settings.state_path)
        if not settings.notify.urls_file or state.holder():
            return
        told = small_files.load(state.notices, Told)
        if (key := f"stopped: {how}") in told.headlines:
            return
        step = f"Nothing is lost. See {command('status', config)}, and {command('check', config)}."
        notice = Notice(settings.name, [Trouble("stopped", f"The daemon has stopped: {how}.", step)])
        outcomes = _send(settings.notify.urls_file, notice)
        for label in (label for label, is_sent in outcomes.items() if not is_sent):
            make_log(settings.name).warning("notice_failed", detail=f"{label} did not take it.")
        if any(outcomes.values()):
            told.headlines[key] = "stopped"
            small_files.save(state.notices, told)


def _send(urls_file: Path, notice: Notice) -> dict[str, bool]:
    from connectors.runtime.notices import sending

    outcomes = {each.label: sending.send(each, notice) for each in sending.recipients_in(urls_file)}
    wait(outcomes.values(), sending.DEADLINE)
    return {label: outcome.done() and outcome.result() for label, outcome in outcomes.items()}
