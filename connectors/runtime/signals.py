"""What the signals ask of a daemon: to stop, or to start over with its config read again."""

import asyncio
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from structlog.typing import FilteringBoundLogger

from connectors.contract import described
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.settings import Settings
from connectors.runtime.state import StateDirectory
from connectors.runtime.storage import LocalStorage
from connectors.runtime.wiring import buffered_messages
from gateway_client import systemd
from gateway_client.config import ConfigError, SettingError


class Signals:
    """Handles SIGTERM, SIGINT and SIGHUP. Without `reread`, SIGHUP stops the daemon too."""

    def __init__(
        self, settings: Settings, reread: Callable[[], Settings] | None, log: FilteringBoundLogger
    ) -> None:
        self.stop_wanted = False
        self.next_settings: Settings | None = None
        self.is_reload_wanted: Callable[[], bool] = lambda: True
        """Checked at SIGHUP, which is ignored if this returns False."""
        self.require_reloadable: Callable[[Settings], None] = lambda _: None
        """A replica's own check of the new settings."""
        self._state_path = settings.state_path
        self._has_replicas = settings.cluster.is_used
        self._reread = reread
        self._log = log
        self._drain: Callable[[], None] = lambda: None
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._stop)
        loop.add_signal_handler(signal.SIGINT, self._stop)
        loop.add_signal_handler(signal.SIGHUP, self._hang_up)
        # `doorstep run FOLDER` blocks these signals until now, so that an early one does not kill us.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGTERM, signal.SIGINT, signal.SIGHUP))

    def connect(self, drain: Callable[[], None]) -> None:
        """Sets the callback that ends the current run. A signal from between two runs takes effect now."""
        self._drain = drain
        if self.stop_wanted or self.next_settings:
            drain()

    def refuse_reload(self, error: Exception) -> list[str]:
        cause = error.at("") if isinstance(error, SettingError) else described(error)
        lines = [f"{line} The previous config runs on." for line in cause.splitlines()]
        for line in lines:
            self._log.error("reload_refused", detail=line)
        return lines

    def reload(self) -> None:
        """Validates the config and drains, to restart with it. Raises `ExitError` if the old one stays."""
        if not self._reread or self.stop_wanted:
            raise ExitError(ExitCode.NOT_DONE, "It is stopping, or runs with --once. Start it again instead.")
        systemd.notify(RELOADING=1, MONOTONIC_USEC=time.monotonic_ns() // 1000)
        try:
            settings = self._reread()
            if settings.state_path != self._state_path:
                raise ConfigError(
                    f"The state would be in {settings.state_path}, away from the ledger and the parked "
                    f"messages in {self._state_path}. Stop the daemon, move that directory, and start it."
                )
            if settings.cluster.is_used != self._has_replicas:
                raise ConfigError(
                    "To add or remove [cluster], stop the daemon and run `doorstep state migrate`."
                )
            self.require_reloadable(settings)
            buffered_messages(settings, LocalStorage(StateDirectory(self._state_path), read_only=True))
        except Exception as error:
            systemd.notify(READY=1)
            raise ExitError(ExitCode.CONFIG, *self.refuse_reload(error)) from None
        self._log.info("reloading")
        self.next_settings = settings
        self._drain()

    def _stop(self) -> None:
        self.stop_wanted = True
        systemd.notify(STOPPING=1)
        self._drain()

    def _hang_up(self) -> None:
        if not self._reread:
            self._stop()
        elif not (self.next_settings or self.is_reload_wanted()):
            return
        with suppress(ExitError):  # `reload` has logged the reason.
            self.reload()
