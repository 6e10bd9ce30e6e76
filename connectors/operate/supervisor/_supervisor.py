"""Starts, restarts, reloads and stops the connectors of a folder."""

import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

from connectors.operate import fleet
from connectors.operate.supervisor._forking import SIGNALS, fork
from connectors.operate.supervisor._warming import warm_up
from connectors.runtime.config_files import ConfigFiles
from connectors.runtime.database import state_errors
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.logs import make_log, share_standard_error
from connectors.runtime.notices.one_off import how_it_ended, tell_of_ending
from connectors.runtime.settings import ENV_PREFIX, SHARED_STATE_MARK, locate
from connectors.runtime.state import StateDirectory
from gateway_client import systemd
from gateway_client.config import Address, ConfigError

RESTART_AFTER = 5.0
HUNG_AFTER = 60.0
STOP_DEADLINE = 30.0
_LOOK_EVERY = 5.0
_STAYS_DOWN = (ExitCode.OK, ExitCode.CREDENTIAL, ExitCode.CONFIG)


@dataclass(eq=False)
class _Member:
    config: Path
    name: str
    state: Path | None = None
    content: int = 0
    """A hash of its config and of what that extends."""
    pid: int | None = None
    start_at: float | None = None
    kill_at: float | None = None
    is_wanted: bool = True
    sign_of_life: tuple[float | None, float] = (None, 0)
    """The last one, and when it was first seen."""
    is_hung: bool = False
    exit_code: int = 0


class Supervisor:
    def __init__(
        self, folder: Path, run: Callable[[Path], int], listen: Address | None, *, once: bool
    ) -> None:
        """`run` is called in a child, and returns its exit code."""
        self._folder = folder
        self._run = run
        self._listen = listen
        self._once = once
        self._log = make_log(None)
        self._members: dict[Path, _Member] = {}
        self._socket: socket.socket | None = None
        self._listener: int | None = None
        self._is_stopping = False

    def run(self) -> int:
        """With `once`, the highest exit code of any connector."""
        configs = fleet.connectors_in([self._folder])
        _share_state_directory()
        share_standard_error()
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        with ExitStack() as stack:
            if self._listen:
                import_module("connectors.runtime.metrics")
                serving = import_module("gateway_client.serving")
                self._socket = stack.enter_context(serving.bind(self._listen, key="--listen"))
                self._log.info("listening", url=f"http://{Address(*self._socket.getsockname()[:2])}")
            systemd.notify(READY=1)
            os.environ.pop("NOTIFY_SOCKET", None)
            self._follow(configs)
            while not self._is_done:
                self._look_after()
                self._wait()
                self._reap()
            self._end_listener()
        return max(member.exit_code for member in self._members.values()) if self._once else ExitCode.OK

    @property
    def _is_done(self) -> bool:
        is_busy = any(member.pid or member.start_at for member in self._members.values())
        return not is_busy and (self._once or self._is_stopping)

    def _wait(self) -> None:
        due = [
            at
            for member in self._members.values()
            for at in (member.pid is None and member.start_at, member.kill_at)
            if at
        ]
        wait = min([_LOOK_EVERY, *(at - time.monotonic() for at in due)])
        caught = signal.sigtimedwait(SIGNALS, max(0, wait))
        if not caught or caught.si_signo == signal.SIGCHLD or self._is_stopping:
            return
        if caught.si_signo == signal.SIGHUP and not self._once:
            self._reload()
            return
        self._is_stopping = True
        for member in self._members.values():
            self._stop(member)

    def _reload(self) -> None:
        try:
            configs = fleet.connectors_among(fleet.in_folder(self._folder))
        except ConfigError as error:
            self._log.error("reload_refused", detail=f"{error} The connectors run on.")
            return
        self._log.info("reloading")
        self._follow(configs)

    def _follow(self, configs: list[Path]) -> None:
        """One that is down is started again too: an operator may have mended a secret."""
        for config, member in self._members.items():
            if config not in configs:
                self._stop(member)
        is_making_way = any(member.pid and not member.is_wanted for member in self._members.values())
        for config in configs:
            member = self._members.setdefault(config, _Member(config, config.stem))
            content, member.content = member.content, _content_of(config)
            warm_up(config)
            if not (member.pid and member.is_wanted):
                # A renamed config may need the state that its old self still holds.
                member.is_wanted, member.start_at = True, time.monotonic() + is_making_way * RESTART_AFTER
                member.state = None
            elif content != member.content:
                os.kill(member.pid, signal.SIGHUP)
        self._members = {
            path: member for path, member in self._members.items() if member.is_wanted or member.pid
        }
        for member in self._members.values():
            if member.state is None:
                with suppress(ConfigError):
                    location = locate(member.config)
                    member.name, member.state = location.name, location.state_path
        self._end_listener()  # It starts again, and then knows the new members.

    def _look_after(self) -> None:
        now = time.monotonic()
        if self._socket and not (self._listener or self._is_stopping):
            self._listener = fork(self._serve)
        for member in self._members.values():
            if member.pid and member.kill_at and now >= member.kill_at:
                member.kill_at = None
                os.kill(member.pid, signal.SIGKILL)
            elif member.pid and self._has_hung(member, now):
                member.is_hung = True
                os.kill(member.pid, signal.SIGKILL)
            elif not member.pid and member.start_at and now >= member.start_at:
                member.start_at, member.is_hung, member.sign_of_life = None, False, (None, now)
                member.pid = self._fork(partial(self._run, member.config))
                make_log(member.name).info("forked", pid=member.pid)

    def _has_hung(self, member: _Member, now: float) -> bool:
        """A daemon touches this file at each tick."""
        if not member.state:
            return False
        with suppress(OSError):
            if (touched := StateDirectory(member.state).last_run.stat().st_mtime) != member.sign_of_life[0]:
                member.sign_of_life = touched, now
            return now - member.sign_of_life[1] > HUNG_AFTER
        return False

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._listener:
                    self._listener = None
                for member in [member for member in self._members.values() if member.pid == ended[0]]:
                    self._on_exit(member, os.waitstatus_to_exitcode(ended[1]))

    def _on_exit(self, member: _Member, code: int) -> None:
        was_told_to_stop = member.kill_at is not None or not member.is_wanted
        member.pid, member.kill_at, member.exit_code = None, None, code if code >= 0 else ExitCode.NOT_DONE
        if was_told_to_stop or (self._once and code >= 0):
            return
        how = "it hung, and was killed" if member.is_hung else how_it_ended(code)
        if code in _STAYS_DOWN or self._once:
            afterwards = "SIGHUP starts it again."
        else:
            member.start_at, afterwards = (
                time.monotonic() + RESTART_AFTER,
                f"It starts again in {RESTART_AFTER:g} s.",
            )
        make_log(member.name).error(
            "connector_ended", exit_code=code, detail=f"{how.capitalize()}. {afterwards}"
        )
        if code not in _STAYS_DOWN:
            self._fork(partial(_tell, member.config, how))

    def _stop(self, member: _Member) -> None:
        member.is_wanted, member.start_at = False, None
        if member.pid and not member.kill_at:
            member.kill_at = time.monotonic() + STOP_DEADLINE
            os.kill(member.pid, signal.SIGTERM)

    def _fork(self, work: Callable[[], int]) -> int:
        return fork(work, [self._socket.fileno()] if self._socket else [])

    def _serve(self) -> int:
        from connectors.operate.supervisor._listener import serve

        assert self._socket
        return serve(
            self._socket, {each.name: each.state for each in self._members.values() if each.is_wanted}
        )

    def _end_listener(self) -> None:
        if self._listener:
            os.kill(self._listener, signal.SIGTERM)
            self._listener = None


def _tell(config: Path, how: str) -> int:
    tell_of_ending(config, how)
    return 0


def _content_of(config: Path) -> int:
    try:
        return hash(repr(ConfigFiles.read(config, ENV_PREFIX).layers))
    except ConfigError as error:
        return hash(str(error))


def _share_state_directory() -> None:
    """A container's one volume then has a state directory for each connector."""
    if not (shared := os.environ.get("STATE_DIRECTORY", "").split(":")[0]):
        return
    if StateDirectory(Path(shared)).parked.exists():
        raise ExitError(
            ExitCode.CONFIG,
            f"{shared} holds the state of a single connector. Move its files into a folder there that has "
            "that connector's name, and start again.",
        )
    with state_errors(Path(shared)):
        Path(shared, SHARED_STATE_MARK).touch()
