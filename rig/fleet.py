"""`doorstep run FOLDER` as a real process."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rig.commands import BIN_DIR, environment, toml_text
from rig.events import Event, EventLog, matching
from rig.process import Process
from rig.service import Service
from rig.waiting import TIMEOUT


class Fleet(Service):
    """The configs are in `configs`, and each connector's state is beside that."""

    def __init__(
        self, folder: Path, arguments: Sequence[str] = (), env: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(folder, "fleet")
        self.configs = self.folder / "configs"
        self.configs.mkdir()
        self.arguments = list(arguments)
        self.env = dict(env or {})
        self._events = EventLog(self.log_file)

    def write(self, name: str, **config: Any) -> Path:
        path = self.configs / f"{name}.toml"
        path.write_text(toml_text({"state_dir": f"../states/{name}", **config}))
        return path

    def events(self, event: str | None = None, /, **fields: object) -> list[Event]:
        return matching(self._events.read(), event, fields)

    def wait_for(self, event: str, /, *, times: int = 1, timeout: float = TIMEOUT, **fields: object) -> Event:
        what = f"the fleet to log {event!r} with {fields} {times} time(s)"
        return self.process.wait_until(lambda: self.events(event, **fields)[times - 1 :], what, timeout)[0]

    def pid_of(self, connector: str) -> int:
        return int(self.events("forked", connector=connector)[-1]["pid"])

    def _launch(self) -> Process:
        self._events = EventLog(self.log_file)
        argv: list[str | Path] = [BIN_DIR / "doorstep", "run", self.configs, *self.arguments]
        return Process(argv, log_file=self.log_file, env=environment(self.env))
