"""A connector daemon as a real process."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rig.commands import BIN_DIR, Program
from rig.process import Process
from rig.waiting import TIMEOUT

_OWN_COMMANDS = {"file": "doorstep-file", "stomp": "doorstep-stomp"}


class Daemon(Program):
    """Keywords beyond those named here are the config's keys: `source=`, `door=`, `delivery=` and so on.

    `run_with` is the command before the config's path. It defaults to the daemon of the source's type.
    """

    def __init__(
        self,
        folder: Path,
        *,
        name: str = "orders",
        run_with: str | None = None,
        arguments: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        bin_dir: Path = BIN_DIR,
        **config: Any,
    ) -> None:
        super().__init__(folder, name, {"state_dir": f"{name}.state", **config}, env, bin_dir)
        self.run_with = run_with or _OWN_COMMANDS.get(config.get("source", {}).get("type"), "doorstep run")
        self.arguments = list(arguments)

    @property
    def state_dir(self) -> Path:
        return Path(self.folder, self.config["state_dir"])

    def once(self, *arguments: str, timeout: float = 2 * TIMEOUT) -> int:
        """Run with `--once` to the end, and return the exit code."""
        usual = self.arguments
        self.arguments = [*usual, "--once", *arguments]
        try:
            return self.start().wait(timeout)
        finally:
            self.arguments = usual

    def _launch(self) -> Process:
        return self._spawn(self.run_with, self.arguments)
