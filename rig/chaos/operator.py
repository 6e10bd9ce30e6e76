"""The commands that an operator runs."""

from pathlib import Path

from rig.daemon import Daemon


class Operator:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    def run(self, verb: str, *arguments: str | Path) -> str:
        """What the command prints. It must succeed."""
        result = self._daemon.command(verb, *arguments)
        if result.returncode:
            raise ChildProcessError(f"doorstep {verb} exited with {result.returncode}: {result.stderr}")
        return result.stdout
