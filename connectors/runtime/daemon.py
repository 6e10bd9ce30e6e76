"""A connector's process, from taking the state directory to the exit code."""

import asyncio
import gc
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING

import uvloop

from connectors.contract import CredentialError, SettingError, StorageError, UnavailableError, described
from connectors.runtime import last_run
from connectors.runtime.actions import Actions
from connectors.runtime.assembly import Assembly, assemble
from connectors.runtime.clock import ClockWatch
from connectors.runtime.control import listening
from connectors.runtime.endings import ending_of
from connectors.runtime.engine import drive
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.events import Events
from connectors.runtime.intake import take_in
from connectors.runtime.leftovers import left_over, uncopied
from connectors.runtime.logs import make_log
from connectors.runtime.settings import Settings
from connectors.runtime.signals import Signals
from connectors.runtime.snapshot import Observer
from connectors.runtime.source_calls import has_run_dry, open_source
from connectors.runtime.state import StateDirectory
from connectors.runtime.version import installed_version
from gateway_client import systemd
from gateway_client.config import ConfigError

if TYPE_CHECKING:
    from connectors.runtime.cluster.term import Term

Watcher = Callable[[Assembly], None]

_REPORT_INTERVAL = 1.0
_START_ERRORS = (SettingError, ConfigError, CredentialError, UnavailableError, ExitError)
"""If a reload ends in one of these errors, the daemon goes back to its previous settings."""


def run(
    settings: Settings,
    *,
    once_within: float | None = None,
    watcher: Watcher | None = None,
    reread: Callable[[], Settings] | None = None,
    keeps_metrics: bool = False,
    only_if_changed: bool = False,
) -> None:
    """Runs the daemon. Returns after a signal, or once everything is delivered. Any other end raises.

    With `once_within`, it delivers what is there now, and gives up after that many seconds without progress.
    With `reread`, SIGHUP rebuilds the connector from the settings that `reread` returns; `only_if_changed`
    limits that to when the config's files have changed. With `keeps_metrics`, the control socket serves the
    metrics even if there is no HTTP listener.
    """
    state = StateDirectory(settings.state_path)
    gc.freeze()  # Modules live until exit, so the garbage collector need not scan them again.
    with state.hold():
        daemon = _Daemon(
            once_within, watcher, keeps_metrics=keeps_metrics, after_crash=last_run.crashed(state.last_run)
        )
        with last_run.recorded(state.last_run):
            uvloop.run(daemon.serve(settings, reread, only_if_changed=only_if_changed))


class _Daemon:
    def __init__(
        self, patience: float | None, watcher: Watcher | None, *, keeps_metrics: bool, after_crash: bool
    ) -> None:
        self._keeps_metrics = keeps_metrics
        self._after_crash = after_crash
        self._patience = patience
        self._watcher = watcher
        self._fallback: Settings | None = None
        """The settings from before a reload, until the new ones have started."""
        self._reported_at = 0.0

    async def serve(
        self, settings: Settings, reread: Callable[[], Settings] | None, *, only_if_changed: bool
    ) -> None:
        signals = Signals(settings, reread, make_log(settings.name))
        if only_if_changed:
            signals.is_reload_wanted = lambda: not settings.is_as_on_disk()
        while not signals.stop_wanted:
            try:
                run = self._run_terms if settings.cluster.is_used else self._run
                started = await run(settings, signals)
            except _START_ERRORS as error:
                if not self._fallback:
                    raise
                signals.refuse_reload(error)
                settings, self._fallback = self._fallback, None
                continue
            if not signals.next_settings:
                return
            if started:
                self._fallback = settings
            settings, signals.next_settings = signals.next_settings, None

    async def _run_terms(self, settings: Settings, signals: Signals) -> bool:
        """Runs as one of several replicas. The connector is rebuilt whenever the replica's claims change."""
        from connectors.runtime.cluster.replica import Replica

        started, log = False, make_log(settings.name)
        async with Replica(settings, log, "once" if self._patience else "daemon") as replica:
            signals.require_reloadable = replica.require_reloadable
            while not (signals.stop_wanted or signals.next_settings):
                term = await replica.begin_term()
                try:
                    started |= await self._run(settings, signals, term)
                except StorageError as error:
                    await replica.rest_after(error)
                    continue
                finally:
                    await replica.end_term()
                if not term.is_over:
                    break
        return started

    async def _run(self, settings: Settings, signals: Signals, term: "Term | None" = None) -> bool:
        """Builds a connector and runs it until it is drained. False if it never got as far as starting."""
        patience, storage = self._patience, term.storage if term else None
        lifecycle = partial(self._lifecycle, settings, signals, term)
        async with assemble(settings, storage, once=patience is not None, lifecycle=lifecycle) as parts:
            actions, clock = Actions(parts, signals.reload), ClockWatch(parts.events.log)

            look_out = _lookout(parts, actions.observer)
            if term:
                term.begin(parts, actions)

            def on_tick() -> None:
                parts.history.close()
                parts.history.tidy()
                parts.bookkeeper.totals()
                parts.arrivals.overdue()
                look_out()
                actions.observer.look()
                clock.look()
                last_run.still_alive(parts.state.last_run)
                self._report(actions.observer)
                if self._watcher:
                    self._watcher(parts)

            signals.connect(parts.pump.stop)
            try:
                async with (
                    _listener(parts, actions, keeps_metrics=self._keeps_metrics),
                    listening(parts.state.socket, actions, parts.events.log),
                ):
                    work = self._work(parts, actions.observer, term)
                    finished = await drive(parts.pump, work, patience=patience, on_tick=on_tick)
                goes_on = bool(signals.next_settings or (term and term.is_over and not signals.stop_wanted))
                left = None
                if patience is not None and not (signals.stop_wanted or goes_on):
                    may_be_done = not (parts.storage.trouble or parts.storage.standby)
                    finished = finished or (may_be_done and await has_run_dry(parts.pump))
                    left = left_over(parts, finished, patience)
            finally:
                await parts.connector.aclose()
                on_tick()
            if left := left or (None if goes_on else uncopied(parts)):
                raise left
            return bool(parts.events.counts["started"])

    @contextmanager
    def _lifecycle(
        self, settings: Settings, signals: Signals, term: "Term | None", events: Events
    ) -> Iterator[None]:
        """Emits `stopped` when a run ends, and first `crashed` if the previous process died without that."""
        if self._after_crash:
            self._after_crash = False
            events.emit("crashed", {"cause": last_run.DIED})
        try:
            yield
        except StorageError:
            raise  # The replica carries on, and has logged the error.
        except Exception as error:
            never_ran = isinstance(error, SettingError | ConfigError) and not events.counts["started"]
            if not (never_ran or (self._fallback and isinstance(error, _START_ERRORS))):
                ending = ending_of(error, settings.state_path)
                events.emit("stopped", {"delivered": events.counts["delivered"], **ending}, described(error))
            raise
        if events.counts["started"]:
            events.emit("stopped", {"delivered": events.counts["delivered"], **_clean_ending(signals, term)})

    async def _work(self, parts: Assembly, observer: Observer, term: "Term | None") -> None:
        if has_work := not term or term.works:
            await open_source(parts.connector)
            await parts.open_sinks()
        if has_work or (term and term.has_joined):
            self._fallback = None
        parts.events.emit("started", {"source": parts.settings.source.type, "version": installed_version()})
        if systemd.is_listening():
            systemd.notify(READY=1, STATUS=observer.snapshot().summary)
        if not has_work:
            await asyncio.Future()
        for words in parts.settings.likely_mistakes():
            parts.events.log.warning("unknown_placeholder", detail=". ".join(words))
        if parts.pump.paused:
            parts.events.log.warning("paused", detail="Nothing is sent until `doorstep resume`.")
        for branch in parts.branches:
            if branch.pump.paused and not parts.pump.paused:
                detail = f"It gets nothing until `doorstep resume --sink {branch.name}`."
                parts.events.log.warning("paused", sink=branch.name, detail=detail)
        await take_in(parts.connector, parts.pump)

    def _report(self, observer: Observer) -> None:
        """Feeds systemd's watchdog. The pump's tick calls this, so a hang trips it and an outage does not."""
        if systemd.is_listening() and time.monotonic() - self._reported_at >= _REPORT_INTERVAL:
            self._reported_at = time.monotonic()
            systemd.notify(WATCHDOG=1)
            with suppress(ExitError):  # A state that cannot be read must not stop deliveries.
                systemd.notify(STATUS=observer.snapshot().summary)


def _listener(parts: Assembly, actions: Actions, *, keeps_metrics: bool) -> AbstractAsyncContextManager[None]:
    """Sets up the metrics and the HTTP listener. Both are imported late, since most daemons use neither."""
    if not ((address := parts.settings.http.listen) or keeps_metrics):
        return nullcontext()
    from connectors.runtime.metrics import exposition, registry_for

    registry = registry_for(parts, actions.observer)
    actions.read_metrics = partial(exposition, registry)
    if not address:
        return nullcontext()
    from connectors.runtime.listener import serving

    return serving(address, parts, actions.observer, registry)


def _lookout(parts: Assembly, observer: Observer) -> Callable[[], None]:
    if not parts.settings.notify.urls_file:
        with suppress(OSError):
            parts.state.notices.unlink()
    # Replicas have their own notifier.
    if not parts.settings.notify.urls_file or parts.settings.cluster.is_used:
        return lambda: None
    from connectors.runtime.notices.lookout import Lookout

    return Lookout(parts, observer).look


def _clean_ending(signals: Signals, term: "Term | None") -> dict[str, object]:
    if term and term.is_over and not (signals.stop_wanted or signals.next_settings):
        return {"cause": "its share of the work changes"}
    if signals.next_settings and not signals.stop_wanted:
        return {"cause": "it is reloading its config"}
    cause = "it was told to stop" if signals.stop_wanted else "it had finished"
    return {"exit_code": int(ExitCode.OK), "cause": cause}
