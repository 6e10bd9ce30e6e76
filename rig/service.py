"""What brokers, daemons and the local door share: a process that can be stopped, killed and started again."""

import signal
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

from rig.ports import Ports
from rig.process import Process
from rig.waiting import TIMEOUT


class Service(ABC):
    """Lives in `folder`, which it keeps across restarts. As a context manager it starts, and closes."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.folder = folder.absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        # A dotfile, so that a file source which polls this folder passes over it.
        self.log_file = self.folder / f".{name}.log"
        self.log_file.touch()
        self._ports = Ports()
        self._process: Process | None = None

    @abstractmethod
    def _launch(self) -> Process: ...

    def wait_until_ready(self) -> None:  # noqa: B027 - only servers have something to wait for
        """Return once it serves."""

    def start(self, *, wait: bool = True) -> Self:
        if self.running:
            raise RuntimeError(f"{self.name} is already running")
        self.kill()  # clears up after a run that ended by itself
        self._process = self._launch()
        if wait:
            self.wait_until_ready()
        return self

    @property
    def process(self) -> Process:
        if self._process is None:
            raise RuntimeError(f"{self.name} was never started")
        return self._process

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.running

    @property
    def log(self) -> str:
        """All that it has printed, over all its runs."""
        return self.log_file.read_text("utf-8", "replace")

    def signal(self, number: signal.Signals) -> None:
        self.process.signal(number)

    def wait(self, timeout: float = TIMEOUT) -> int:
        """Wait for it to exit, and return the exit code."""
        return self.process.wait(timeout)

    def stop(self, timeout: float = TIMEOUT) -> int:
        """SIGTERM, and return the exit code."""
        self.signal(signal.SIGTERM)
        return self.wait(timeout)

    def kill(self) -> None:
        """SIGKILL, if it is running."""
        if self._process is not None:
            self._process.kill()

    def restart(self) -> Self:
        """Stop it if it is running, then start it on the same folder and ports."""
        if self.running:
            self.stop()
        return self.start()

    def close(self) -> None:
        self.kill()
        self._ports.close()

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()
