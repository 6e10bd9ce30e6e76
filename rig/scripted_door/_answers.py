"""A request as the scripted door saw it, and the ways to answer one."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]  # names in lower case; a repeated header's values are joined by ", "
    head: bytes = field(repr=False)  # the request line and headers, as they came
    connection: int
    time: float  # time.monotonic(), when the head had arrived
    body: bytes = b""
    complete: bool = False  # the whole body was read
    status: int | None = None  # set just before the answer is written
    answered_at: float | None = None

    @property
    def size(self) -> int:
        """The announced length of the body."""
        return int(self.headers.get("content-length", 0))

    @property
    def identity(self) -> str:
        return self.headers["idempotency-key"]

    @property
    def correlation(self) -> str:
        return self.headers["x-correlation-id"]


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)
    close: bool = False  # close afterwards without saying so


@dataclass(frozen=True)
class Silence:
    """Never answer."""


@dataclass(frozen=True)
class HangUp:
    """Close without answering. With `status`, record that answer as given, and lost on the way."""

    status: int | None = None


@dataclass(frozen=True)
class Endless:
    """An answer whose body never ends: as fast as it is read, or a byte every `drip` seconds."""

    status: int = 200
    drip: float | None = None
    in_headers: bool = False  # not even the headers end


@dataclass(frozen=True)
class Early:
    """Answer a request of more than `over` bytes from its head alone, and close with its body unread.

    It is chosen before there is a body, so a function or a gate cannot return it.
    """

    answer: "Answer"
    over: int = -1
    otherwise: "Answer" = 202


class Gate:
    """Keeps requests waiting until it is released, and lets later ones straight through."""

    def __init__(self) -> None:
        self.released = threading.Event()
        self.answer: Answer = 202

    def release(self, answer: "Answer" = 202) -> None:
        self.answer = answer
        self.released.set()


Answer: TypeAlias = "int | Reply | Silence | HangUp | Endless | Early | Gate | Callable[[Request], Answer]"
