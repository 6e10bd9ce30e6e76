"""Notices that no running daemon sends: a test, and the one that says that a daemon has ended."""

from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from pydantic import ConfigDict, Field

from connectors.contract import SettingError
from connectors.runtime import small_files
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.logs import make_log
from connectors.runtime.notices.notice import Notice, Trouble
from connectors.runtime.notices.notifier import Told
from connectors.runtime.notices.troubles import command
from connectors.runtime.service import given_state_directory
from connectors.runtime.settings import Location, load_part
from connectors.runtime.settings.notify import NotifySettings
from connectors.runtime.state import StateDirectory
from gateway_client.config import ConfigError, ConfigPath, Section

_CAUSES = {
    ExitCode.OK: "it was told to stop, and stays down until it is started again",
    ExitCode.CREDENTIAL: "a credential was refused. It stays down until that is mended",
    ExitCode.CONFIG: "its config or its state cannot be used. It stays down until that is mended",
    ExitCode.TRY_LATER: "its source, its sink or its disk was unavailable",
}


class _NotifyOnly(Location):
    """Only the keys needed to send a notice, since the rest of the config may be invalid."""

    notify: NotifySettings = Field(default_factory=NotifySettings)


class _Urls(Section):
    model_config = ConfigDict(extra="ignore")

    urls_file: ConfigPath | None = None


class _UrlsOnly(Location):
    """Like `_NotifyOnly`, but does not validate `[notify]`, which may be invalid too."""

    notify: _Urls = Field(default_factory=_Urls)


def send_test(config: Path | None) -> dict[str, bool]:
    """Sends a test notice. Returns whether each recipient accepted it, by its label."""
    settings = load_part(_NotifyOnly, config)
    if not settings.notify.urls_file:
        raise SettingError("is missing", "Name a file of Apprise URLs, one a line.", key="notify.urls_file")
    test = Trouble("a test", f"This comes from {command('notify', config)}.", "Nothing is wrong.")
    return _send(settings.notify.urls_file, Notice(settings.name, [test]))


def how_it_ended(exit_code: int) -> str:
    """An exit code in words. A negative code is a signal's number."""
    if exit_code < 0:
        return f"it was killed by signal {-exit_code}"
    return next(
        (why for code, why in _CAUSES.items() if code == exit_code), f"it ended with exit code {exit_code}"
    )


def tell_of_ending(config: Path | None, how: str, known_state: Path | None = None) -> bool:
    """Notifies that the daemon has ended, only once however often it restarts and ends the same way.

    Returns False if another try is worthwhile. It never raises, so as not to hide the daemon's own error.
    `known_state` is the state directory to use if the config cannot be read.
    """
    settings = None
    try:
        settings = load_part(_UrlsOnly, config)
        state, name, urls_file = StateDirectory(settings.state_path), settings.name, settings.notify.urls_file
    except ConfigError:
        if not (path := known_state or given_state_directory()):
            return True
        state = StateDirectory(Path(path))
        at_last_start = small_files.load(state.notices, Told)
        name, urls_file = at_last_start.connector, at_last_start.urls_file
    told, key, log = small_files.load(state.notices, Told), f"stopped: {how}", make_log(name)
    step = f"Nothing is lost. See {command('status', config)}, and {command('check', config)}."
    notice = Notice(name, [Trouble("stopped", f"The daemon has stopped: {how}.", step)])
    try:
        if not urls_file or key in told.headlines or state.holder() or not find_spec("apprise"):
            return True
        send = partial(_send, urls_file, notice)
        if settings and settings.cluster.is_used:
            from connectors.runtime.cluster.ending import tell_once

            outcomes = tell_once(settings, key, send)
        else:
            outcomes = send()
        if outcomes is None:
            return True
    except (SettingError, ExitError) as error:
        log.warning("notice_failed", detail=f"Nobody is told that the daemon has ended: {error}")
        return True
    for label in (label for label, is_sent in outcomes.items() if not is_sent):
        log.warning("notice_failed", detail=f"{label} did not take it.")
    if is_told := any(outcomes.values()):
        told.headlines[key] = "stopped"
        with suppress(OSError):  # A daemon that never started has made no directory.
            state.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        small_files.save(state.notices, told)
    return is_told


def _send(urls_file: Path, notice: Notice) -> dict[str, bool]:
    from connectors.runtime.notices import sending
    from connectors.runtime.settings.recipients import recipients_in

    recipients = recipients_in(urls_file, skip_wrong=True)
    outcomes = {each.label: sending.send(each, notice) for each in recipients}
    wait(outcomes.values(), sending.DEADLINE)
    return {label: outcome.done() and outcome.result() for label, outcome in outcomes.items()}
