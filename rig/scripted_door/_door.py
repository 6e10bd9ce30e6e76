"""The scripted door's server: what it was sent, and what it will answer next."""

import json
import socket
import threading
from collections import deque
from contextlib import closing
from typing import Any, Self

from rig.certificates import Certificates
from rig.events import Event, matching
from rig.listener import Listener, hang_up
from rig.scripted_door._answers import Answer, Early, Request
from rig.scripted_door._wire import Wire
from rig.waiting import TIMEOUT, wait_until


class _Route:
    """The requests of one kind, and the answers to come."""

    def __init__(self, answer: Answer) -> None:
        self.requests: list[Request] = []
        self.answers = deque([answer])

    def next_answer(self) -> Answer:
        return self.answers.popleft() if len(self.answers) > 1 else self.answers[0]


class ScriptedDoor(Listener):
    """Accepts everything, with any credential, until told otherwise.

    A HEAD is a probe, a request for `journal_path` is a journal batch, and any other is a post.
    """

    def __init__(
        self,
        *,
        tls: Certificates | None = None,
        require_client_cert: bool = True,
        journal_path: str = "/journal",
    ) -> None:
        super().__init__()
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        self._tls_settings = {"tls": tls.settings(client_cert=require_client_cert)} if tls else {}
        self._tls = tls.server_context(require_client_cert=require_client_cert) if tls else None
        self._journal_path = journal_path
        self._posts, self._probes, self._journal = _Route(202), _Route(200), _Route(202)
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._idle: set[socket.socket] = set()

        # These lists grow as requests arrive. A request is added once its body has been read.
        self.requests: list[Request] = []
        self.posts = self._posts.requests
        self.probes = self._probes.requests
        self.journal_batches = self._journal.requests

    def settings(self, **overrides: Any) -> dict[str, Any]:
        """A daemon's `[door]` table for this door."""
        return {
            "url": self.url,
            "flow": "orders",
            "token": "rig-secret-token",
            **self._tls_settings,
            **overrides,
        }

    def answer(self, first: Answer, *then: Answer) -> None:
        """Answer the next posts with these in turn, and all later ones with the last."""
        with self._lock:
            self._posts.answers = deque([first, *then])

    def answer_probes(self, first: Answer, *then: Answer) -> None:
        with self._lock:
            self._probes.answers = deque([first, *then])

    def answer_journal(self, first: Answer, *then: Answer) -> None:
        with self._lock:
            self._journal.answers = deque([first, *then])

    @property
    def accepted(self) -> list[Request]:
        return _accepted(self.posts)

    @property
    def bodies(self) -> list[bytes]:
        """The accepted bodies, repeats included, in order of arrival."""
        return [post.body for post in self.accepted]

    def journal(self, event: str | None = None, /, **fields: object) -> list[Event]:
        """The matching events of the batches that were accepted."""
        lines = (line for batch in _accepted(self.journal_batches) for line in batch.body.splitlines())
        return matching(map(json.loads, lines), event, fields)

    def wait_for_posts(self, count: int = 1, timeout: float = TIMEOUT) -> list[Request]:
        """Wait for at least `count` posts, answered or not, and return all so far."""
        wait_until(lambda: len(self.posts) >= count, f"{count} posts to reach the door", timeout)
        return list(self.posts)

    def wait_for_accepted(self, count: int = 1, timeout: float = TIMEOUT) -> list[Request]:
        what = f"the door to accept {count} posts"
        wait_until(lambda: len(self.posts) >= count and len(self.accepted) >= count, what, timeout)
        return self.accepted

    def close_idle(self) -> None:
        """Close the kept-alive connections that are between requests."""
        for client in self._idle.copy():
            hang_up(client)

    def start(self) -> Self:
        if self._stopped.is_set():
            self._stopped = threading.Event()  # a new one, as old connections may not have seen theirs yet
        return super().start()

    def stop(self) -> None:
        super().stop()
        self._stopped.set()

    def _serve(self, client: socket.socket, number: int) -> None:
        # TLS takes over the socket that it wraps, and other threads need `client` to hang up.
        connection = self._tls.wrap_socket(client.dup(), server_side=True) if self._tls else client
        with closing(Wire(connection, number, self._stopped)) as wire:
            while request := self._next_request(client, wire):
                if not self._exchange(wire, request):
                    return

    def _next_request(self, client: socket.socket, wire: Wire) -> Request | None:
        self._idle.add(client)
        try:
            return wire.read_head()
        finally:
            self._idle.remove(client)

    def _exchange(self, wire: Wire, request: Request) -> bool:
        route = self._route(request)
        with self._lock:
            answer = route.next_answer()
        if isinstance(answer, Early):
            if request.size > answer.over:
                self._note(route, request)
                wire.respond(request, answer.answer)
                return False
            answer = answer.otherwise
        try:
            wire.read_body(request)
        finally:
            self._note(route, request)
        return request.complete and wire.respond(request, answer)

    def _route(self, request: Request) -> _Route:
        if request.method == "HEAD":
            return self._probes
        return self._journal if request.path == self._journal_path else self._posts

    def _note(self, route: _Route, request: Request) -> None:
        self.requests.append(request)
        route.requests.append(request)


def _accepted(requests: list[Request]) -> list[Request]:
    return [request for request in requests if request.status and 200 <= request.status < 300]
