"""A child process that logs to a file and cannot outlive us."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from rig.fork_server import Forked, server_for
from rig.waiting import TIMEOUT, wait_until

T = TypeVar("T")

# Leads the child's process group, and kills that group when its input closes, as it does however we die.
_GUARD = ["sh", "-c", "trap '' HUP; read -r _; kill -KILL 0"]


class Process:
    """One run of a program. Its standard output and error are appended to `log_file`."""

    def __init__(
        self, argv: Sequence[str | Path], *, log_file: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.name = Path(argv[0]).name
        self.log_file = log_file
        self._guard = subprocess.Popen(
            _GUARD,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            self._child = _start(argv, log_file, env, self._guard.pid)
        except OSError:
            self._guard.communicate()
            raise

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def signal(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float = TIMEOUT) -> int:
        """The exit code, or minus the signal's number. Ends whatever the process left behind."""
        code = self._child.wait(timeout)
        if self._guard.returncode is None:
            self._guard.communicate()
        return code

    def kill(self) -> None:
        self._child.kill()
        self.wait()

    def wait_until(self, condition: Callable[[], T | None], what: str, timeout: float = TIMEOUT) -> T:
        """Wait for something that this process should bring about, giving up as soon as it exits."""

        def met() -> T | None:
            code = self._child.poll()  # first, so that its last words still count
            value = condition()
            if not value and code is not None:
                log = tail(self.log_file, lines=20)
                raise ChildProcessError(f"waited for {what}, but {self.name} exited with {code}:\n{log}")
            return value

        return wait_until(met, what, timeout)


def _start(
    argv: Sequence[str | Path], log_file: Path, env: Mapping[str, str] | None, group: int
) -> subprocess.Popen[bytes] | Forked:
    with open(os.devnull, "rb") as nothing, log_file.open("ab") as log:
        if server := server_for(argv[0], env):
            return server.start(argv, env or {}, log_file.parent, (nothing, log, log), group)
        return subprocess.Popen(
            argv, cwd=log_file.parent, env=env, stdin=nothing, stdout=log, stderr=log, process_group=group
        )


def tail(log_file: Path, lines: int = 80) -> str:
    return "\n".join(log_file.read_text("utf-8", "replace").splitlines()[-lines:])
