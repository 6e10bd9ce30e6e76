"""Stands before the real door: records each raw request, and holds, drops or changes what passes."""

import http.client
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from rig.chaos.evidence import Post, abridged
from rig.chaos.plan import Moment
from rig.ports import HOST
from rig.scripted_door import Answer, HangUp, Reply, Request, ScriptedDoor, Silence
from rig.waiting import TIMEOUT

Rule = Callable[[Post], int | None]
"""The status to give in place of the door's. With any but a 2xx, the door never sees the request."""


@dataclass
class Trap:
    """Lets `after` requests pass, and catches all later ones at `moment` until it is released."""

    moment: Moment
    after: int
    caught: list[Post] = field(default_factory=list)
    sprung: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)
    lose_replies: bool = False


class DoorProxy(ScriptedDoor):
    """`before_acceptance` runs at the last instant at which a message must still be at its source."""

    def __init__(
        self, door_port: int, posts: list[Post], before_acceptance: Callable[[bytes], None], sink: str
    ) -> None:
        super().__init__()
        self.trap = Trap(Moment.ANY, 0)
        self.rule: Rule | None = None
        self.journal_is_down = False
        self.accepted_bodies: set[bytes] = set()
        self._door_port = door_port
        self._evidence = posts
        self._sink = sink
        self._before_acceptance = before_acceptance
        self._silent_up_to = 0
        self._upstream = threading.local()
        self.answer(self._relay)
        self.answer_probes(self._forward)
        self.answer_journal(lambda request: 503 if self.journal_is_down else self._forward(request))

    def half_open(self) -> None:
        """The connections that are open now never answer again. New ones work."""
        self._silent_up_to = self.connections

    def cut(self) -> None:
        """All at one instant, or a quick retry could take a connection that is cut a moment later."""
        self.half_open()
        super().cut()

    def stop(self) -> None:
        self.trap.released.set()
        super().stop()

    def _relay(self, request: Request) -> Answer:
        post = Post(
            abridged(request.body), request.identity, request.correlation, request.time, sink=self._sink
        )
        self._evidence.append(post)
        try:
            answer = self._answer_post(request, post)
            post.status = answer.status if isinstance(answer, Reply) else None
            return answer
        finally:
            request.body = post.body  # The request is kept, and a large body need not be.
            post.ended = time.monotonic()

    def _answer_post(self, request: Request, post: Post) -> Answer:
        with self._lock:
            trap = self.trap
            trap.after -= 1
            caught = trap.after < 0 and not trap.released.is_set()
        if caught and trap.moment is not Moment.REPLY:
            self._hold(trap, post)
        status = self.rule(post) if self.rule else None
        if status and status >= 300 and request.connection > self._silent_up_to:
            return self._invented(status)
        answer = self._forward(request)
        if isinstance(answer, Reply) and answer.status < 300:
            self._before_acceptance(post.body)
            post.accepted = time.monotonic()
            self.accepted_bodies.add(post.body)
            answer = Reply(status) if status else answer
        if caught and trap.moment is Moment.REPLY:
            self._hold(trap, post)
        if request.connection <= self._silent_up_to:
            return Silence()
        return HangUp() if caught and trap.lose_replies else answer

    def _hold(self, trap: Trap, post: Post) -> None:
        trap.caught.append(post)
        trap.sprung.set()
        if trap.moment is not Moment.ANY:
            trap.released.wait()

    def _invented(self, status: int) -> Reply:
        headers = {"Location": f"{self.url}/login"} if status < 400 else {}
        if status == 429:
            headers["Retry-After"] = "1"
        return Reply(status, b"a status on demand", headers)

    def _forward(self, request: Request) -> Reply | HangUp | Silence:
        """Each of the daemon's connections has one of its own to the door, and ends with it."""
        if request.connection <= self._silent_up_to:
            return Silence()
        if not hasattr(self._upstream, "door"):
            self._upstream.door = http.client.HTTPConnection(HOST, self._door_port, timeout=4 * TIMEOUT)
        door: http.client.HTTPConnection = self._upstream.door
        try:
            door.request(request.method, request.path, request.body, request.headers)
            reply = door.getresponse()
            return Reply(reply.status, reply.read(), close=reply.will_close)
        except (OSError, http.client.HTTPException):
            return HangUp()

    def _serve(self, client: socket.socket, number: int) -> None:
        try:
            super()._serve(client, number)
        finally:
            if hasattr(self._upstream, "door"):
                self._upstream.door.close()
