"""One sink of a scenario: a real door, and the proxy before it."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rig.chaos.door_proxy import DoorProxy
from rig.chaos.evidence import Post
from rig.local_door import LocalDoor

DOOR_TIMEOUT = 4.0


class Outlet:
    def __init__(
        self,
        name: str,
        folder: Path,
        posts: list[Post],
        before_acceptance: Callable[[bytes], None],
        cleanup: ExitStack,
    ) -> None:
        self.name = name
        self.door = cleanup.enter_context(LocalDoor(folder / (name or "door")))
        self.proxy = cleanup.enter_context(DoorProxy(self.door.port, posts, before_acceptance, name))

    def settings(self) -> dict[str, Any]:
        return self.proxy.settings(token=None, token_file=self.door.token_file(), timeout=DOOR_TIMEOUT)

    def stored(self) -> set[str]:
        return {message["sha256"] for message in self.door.messages()}
