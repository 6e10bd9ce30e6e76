"""The local door as a real process."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from rig.commands import BIN_DIR, Program
from rig.events import Event, matching
from rig.ports import HOST
from rig.process import Process
from rig.waiting import TIMEOUT


class LocalDoor(Program):
    """Begins with a flow and a credential, both named "orders". Other keywords are its config's keys."""

    def __init__(
        self, folder: Path, *, env: Mapping[str, str] | None = None, bin_dir: Path = BIN_DIR, **config: Any
    ) -> None:
        super().__init__(folder, "door", {"data_dir": "data", "flows_dir": "flows", **config}, env, bin_dir)
        self.port = self._ports.reserve()
        self.config["listen"] = self.address = f"{HOST}:{self.port}"
        self.url = f"http://{self.address}"
        self.flow_file("orders").parent.mkdir(exist_ok=True)
        self.set_flow("orders")
        self.set_credential("orders")

    def flow_file(self, name: str) -> Path:
        return Path(self.folder, self.config["flows_dir"], f"{name}.md")

    def set_flow(self, name: str, **frontmatter: Any) -> Path:
        """Add or replace a flow, which takes effect at once."""
        draft = self.folder / "flow.draft"
        draft.write_text(f"---\n{yaml.safe_dump({'name': name, **frontmatter})}---\n", "utf-8")
        return draft.replace(self.flow_file(name))

    def token_file(self, credential: str = "orders") -> Path:
        return self.folder / f"{credential}.token"

    def token(self, credential: str = "orders") -> str:
        return self.token_file(credential).read_text().strip()

    def set_credential(self, name: str, *, token: str | None = None, **limits: Any) -> None:
        """Add or replace a credential. A new name, `rate` or `flows` takes effect at the next start."""
        draft = self.folder / "token.draft"
        draft.write_text(f"{token or f'secret-of-{name}'}\n")
        draft.replace(self.token_file(name))
        others = [other for other in self.config.get("credentials", []) if other["name"] != name]
        self.config["credentials"] = [*others, {"name": name, "token_file": self.token_file(name), **limits}]
        self.write_config()

    def settings(self, credential: str = "orders", **overrides: Any) -> dict[str, Any]:
        """A daemon's `[door]` table. It has its own copy of the token, and no `flow_file`."""
        return {"url": self.url, "flow": "orders", "token": self.token(credential), **overrides}

    def messages(self, *options: str) -> list[dict[str, Any]]:
        return self._ask("door messages", *options)

    def journal(self, event: str | None = None, /, **fields: object) -> list[Event]:
        return matching(self._ask("door journal"), event, fields)

    def trace(self, correlation: str) -> list[Event]:
        return self._ask("door trace", correlation)

    def wait_for_messages(self, count: int = 1, timeout: float = TIMEOUT) -> list[dict[str, Any]]:
        """Wait until it holds at least `count` messages, and return them all."""

        def enough() -> list[dict[str, Any]]:
            messages = self.messages()
            return messages if len(messages) >= count else []

        return self.process.wait_until(enough, f"the door to hold {count} messages", timeout)

    def wait_until_ready(self) -> None:
        self.wait_for("listening")

    def _launch(self) -> Process:
        return self._spawn("doorstep door serve")

    def _ask(self, verb: str, *arguments: str) -> list[dict[str, Any]]:
        result = self.command(verb, *arguments, "--json")
        if result.returncode:
            raise ChildProcessError(f"doorstep {verb} exited with {result.returncode}:\n{result.stderr}")
        return list(json.loads(result.stdout))
