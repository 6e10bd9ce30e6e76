"""Starts, restarts, reloads and stops the connectors of a folder."""

import fcntl
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

from connectors.operate import fleet
from connectors.operate.notifying import how_it_ended, tell_of_ending
from connectors.operate.supervisor._forking import SIGNALS, fork
from connectors.operate.supervisor._states import left_behind, share_state_directory
from connectors.operate.supervisor._warming import warm_up
from connectors.runtime.errors import ExitCode
from connectors.runtime.logs import make_log, share_standard_error
from connectors.runtime.settings import locate
from connectors.runtime.state import StateDirectory
from gateway_client import systemd
from gateway_client.config import Address, ConfigError

RESTART_AFTER = 5.0
HUNG_AFTER = 60.0
STOP_DEADLINE = 30.0
_LOOK_EVERY = 5.0
_NOTICE_ATTEMPTS = 16
_LONGEST_NOTICE_GAP = 900.0
_STAYS_DOWN = (ExitCode.OK, ExitCode.CREDENTIAL, ExitCode.CONFIG)


@dataclass(eq=False)
class _Member:
    config: Path
    name: str
    state: Path | None = None
    pid: int | None = None
    start_at: float | None = None
    kill_at: float | None = None
    is_wanted: bool = True
    sign_of_life: tuple[float | None, float] = (None, 0)
    """The last mtime of the daemon's heartbeat file, and when that was first seen."""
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
        self._lock = -1
        self._is_stopping = False

    def run(self) -> int:
        """Supervises until stopped. With `once`, returns the highest exit code of any connector."""
        configs = fleet.connectors_in([self._folder])
        share_state_directory()
        share_standard_error()
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        with ExitStack() as stack:
            self._lock = stack.enter_context(_folder_lock(self._folder))
            if self._listen:
                import_module("connectors.runtime.metrics")
                serving = import_module("gateway_client.serving")
                self._socket = stack.enter_context(serving.bind(self._listen, key="--listen"))
                self._log.info("listening", url=f"http://{Address(*self._socket.getsockname()[:2])}")
            systemd.notify(READY=1)
            os.environ.pop("NOTIFY_SOCKET", None)
            self._follow(configs)
            while not self._is_done:
                self._start_or_kill_due()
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
        """Makes the members match `configs`. Stopped ones start again too, since a secret may have been
        fixed.
        """
        for config, member in self._members.items():
            if config not in configs:
                self._stop(member)
        is_any_stopping = any(member.pid and not member.is_wanted for member in self._members.values())
        for config in configs:
            member = self._members.setdefault(config, _Member(config, config.stem))
            warm_up(config)
            if not (member.pid and member.is_wanted):
                # Wait if a member is stopping: a renamed config may need the state that it still holds.
                member.is_wanted, member.start_at = True, time.monotonic() + is_any_stopping * RESTART_AFTER
                with suppress(ConfigError):
                    location = locate(config)
                    member.name, member.state = location.name, location.state_path
            else:
                os.kill(member.pid, signal.SIGHUP)  # It reloads only if its files have changed.
        former = [member.state for member in self._members.values() if member.state and not member.is_wanted]
        self._members = {
            path: member for path, member in self._members.items() if member.is_wanted or member.pid
        }
        self._refuse_shared_states()
        self._look_for_leftovers(former)
        self._end_listener()  # It is restarted with the new members.

    def _refuse_shared_states(self) -> None:
        """Does not start configs that share a state: one would send the other's stored messages to its own
        sink.
        """
        wanted = [
            (member, os.path.realpath(member.state))
            for member in self._members.values()
            if member.is_wanted and member.state
        ]
        for member, state in wanted:
            others = [other.config for other, theirs in wanted if theirs == state and other is not member]
            if others and not member.pid:
                member.start_at, member.exit_code = None, ExitCode.CONFIG
                detail = (
                    f"{member.config}: state_dir: {state} is also the state directory of {others[0]}, so it "
                    "is not started. Give each its own name or state_dir."
                )
                make_log(member.name).error("connector_ended", exit_code=int(ExitCode.CONFIG), detail=detail)
                self._fork(partial(_notify_of_end, member, how_it_ended(ExitCode.CONFIG), 1))

    def _look_for_leftovers(self, former: list[Path]) -> None:
        def look() -> int:
            for line in left_behind(in_use, former):
                self._log.error("messages_left_behind", detail=line)
            return 0

        in_use = [member.state for member in self._members.values() if member.state and member.is_wanted]
        self._fork(look)  # In a child, since a disk may be slow.

    def _start_or_kill_due(self) -> None:
        now = time.monotonic()
        if self._socket and not (self._listener or self._is_stopping):
            self._listener = fork(self._serve, [self._lock])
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
        """Whether the daemon has stopped touching `last-run.json`, which it does at each tick."""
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
        if not (member.is_wanted or self._is_stopping) and member.state:
            self._look_for_leftovers([member.state])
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
        self._fork(partial(_notify_of_end, member, how, 1 if member.start_at else _NOTICE_ATTEMPTS))

    def _stop(self, member: _Member) -> None:
        member.is_wanted, member.start_at = False, None
        if member.pid and not member.kill_at:
            member.kill_at = time.monotonic() + STOP_DEADLINE
            os.kill(member.pid, signal.SIGTERM)

    def _fork(self, work: Callable[[], int]) -> int:
        return fork(work, [self._lock, self._socket.fileno()] if self._socket else [self._lock])

    def _serve(self) -> int:
        from connectors.operate.supervisor._listener import serve

        assert self._socket
        # Do not ask a member that stays down: if it shares a state directory, another would answer for it.
        wanted = (member for member in self._members.values() if member.is_wanted)
        return serve(
            self._socket, {each.name: each.state if each.pid or each.start_at else None for each in wanted}
        )

    def _end_listener(self) -> None:
        if self._listener:
            os.kill(self._listener, signal.SIGTERM)
            self._listener = None


def _notify_of_end(member: _Member, how: str, attempts: int) -> int:
    """Sends the notice of a connector's end, from a child. It retries for a connector that stays down."""
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    for attempt in range(attempts):
        if tell_of_ending(member.config, how, member.state):
            break
        time.sleep(min(RESTART_AFTER * 2**attempt, _LONGEST_NOTICE_GAP))
    return 0


@contextmanager
def _folder_lock(folder: Path) -> Iterator[int]:
    """Locks the folder and yields the descriptor. If locks fail there, each state still has its own."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"Another `doorstep run` has {folder}. Stop it, or send it SIGHUP.") from None
        except OSError:
            pass
        yield descriptor
    finally:
        os.close(descriptor)
