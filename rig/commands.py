"""Running Doorstep's commands as a user does: installed executables and a config file."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from rig.events import Event, EventLog, matching
from rig.fork_server import server_for
from rig.process import Process
from rig.service import Service
from rig.waiting import TIMEOUT

BIN_DIR = Path(sys.executable).parent


def doorstep(
    *arguments: str | Path,
    program: str = "doorstep",
    bin_dir: Path = BIN_DIR,
    env: Mapping[str, str] | None = None,
    input: str = "",
    cwd: Path | None = None,
    timeout: float = 2 * TIMEOUT,
) -> subprocess.CompletedProcess[str]:
    """Run a command to its end, whatever its exit code."""
    argv, env = [bin_dir / program, *arguments], environment(env or {})
    if not (server := server_for(argv[0], env)):
        return subprocess.run(
            argv, env=env, input=input, cwd=cwd, capture_output=True, encoding="utf-8", timeout=timeout
        )
    with ExitStack() as stack:
        streams = [stack.enter_context(TemporaryFile("w+", encoding="utf-8")) for _ in range(3)]
        streams[0].write(input)
        streams[0].seek(0)
        child = server.start(argv, env, cwd or Path.cwd(), streams)
        stack.callback(child.kill)
        code = child.wait(timeout)
        for stream in streams:
            stream.seek(0)
        return subprocess.CompletedProcess(argv, code, streams[1].read(), streams[2].read())


class Program(Service):
    """A long-running command. Its file is written from `config` at each start, so change that and restart."""

    def __init__(
        self, folder: Path, name: str, config: dict[str, Any], env: Mapping[str, str] | None, bin_dir: Path
    ) -> None:
        super().__init__(folder, name)
        self.config = config
        self.config_file = self.folder / f"{name}.toml"
        self.env = dict(env or {})
        self.bin_dir = bin_dir
        self._events = EventLog(self.log_file)
        self.write_config()

    def write_config(self) -> None:
        self.config_file.write_text(toml_text(self.config), "utf-8")

    def events(self, event: str | None = None, /, **fields: object) -> list[Event]:
        """The matching events that it has logged since its latest start."""
        return matching(self._events.read(), event, fields)

    def wait_for(self, event: str, /, *, times: int = 1, timeout: float = TIMEOUT, **fields: object) -> Event:
        """Wait for the `times`-th such event since its latest start, and return it."""
        what = f"{self.name} to log {event!r} with {fields} {times} time(s)"
        return self.process.wait_until(lambda: self.events(event, **fields)[times - 1 :], what, timeout)[0]

    def command(self, verb: str, *arguments: str | Path, input: str = "") -> subprocess.CompletedProcess[str]:
        """Run `doorstep VERB CONFIG ARGUMENTS`. The verb may be several words, like "parked list"."""
        return doorstep(
            *verb.split(), self.config_file, *arguments, bin_dir=self.bin_dir, env=self.env, input=input
        )

    def _spawn(self, command: str, arguments: Sequence[str] = ()) -> Process:
        self.write_config()
        self._events = EventLog(self.log_file)
        program, *verb = command.split()
        argv: list[str | Path] = [self.bin_dir / program, *verb, self.config_file, *arguments]
        return Process(argv, log_file=self.log_file, env=environment(self.env))


def environment(extra: Mapping[str, str]) -> dict[str, str]:
    """Ours, less whatever would change a command's settings, route or output."""
    unwanted = ("STATE_DIRECTORY", "NOTIFY_SOCKET", "FORCE_COLOR", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("DOORSTEP_", *unwanted))
    }
    return {**inherited, **extra}


def toml_text(config: Mapping[str, Any]) -> str:
    return "".join(f"{pair}\n" for pair in _toml_pairs(config))


def _toml_pairs(table: Mapping[str, Any]) -> list[str]:
    """`None` leaves a key out, which is how a caller drops a default."""
    return [f"{_toml(key)} = {_toml(value)}" for key, value in table.items() if value is not None]


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{{', '.join(_toml_pairs(value))}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False, default=os.fspath)
