"""One of a connector's queues, and its share of the connector's context and status."""

from connectors.contract import LOOKAHEAD, Context, SinkState
from connectors.sources.stomp._dialects import queue_name
from connectors.sources.stomp._settings import StompSettings

BLIND_SPOT = "The broker does not tell its backlog, or whether another consumer is being served."


class Queue:
    def __init__(
        self, destination: str, settings: StompSettings, context: Context, all_: list["Queue"]
    ) -> None:
        self.destination = destination
        self.settings = settings
        self.context = context
        self.line = queue_name(destination) if settings.queues else None
        self.template_headers = [
            name.removeprefix("header.") for name in context.sink.placeholders if name.startswith("header.")
        ]
        self.used_headers = [*settings.used_headers, *self.template_headers]
        self.passes_held = bool(settings.order_by) or (context.sink.url_varies and context.sink.window > 1)
        """Whether other messages must keep coming while any number are held."""
        self.full_prefetch = context.sink.window + LOOKAHEAD * self.passes_held
        self._all = all_
        self._trouble: str | None = None
        self._standby: str | None = None
        self._oldest: float | None = None
        self._warned: set[str] = set()

    @property
    def state(self) -> SinkState:
        return self.context.sink.state_of(self.line)

    @property
    def trouble(self) -> str | None:
        return self._trouble

    @trouble.setter
    def trouble(self, words: str | None) -> None:
        self._trouble = f"{self.destination}: {words}" if words and self.line else words
        self.context.status.trouble = " ".join(q._trouble for q in self._all if q._trouble) or None

    @property
    def standby(self) -> str | None:
        return self._standby

    @standby.setter
    def standby(self, words: str | None) -> None:
        """The connector is a standby only if it is one for each of its queues."""
        if words == self._standby:
            return
        self._standby, status = words, self.context.status
        if words:
            status.can_stand_by = True
            self.context.log.info("standby", queue=self.destination, detail=words)
        known = [f"{q.destination}: {q._standby}." for q in self._all if q._standby]
        takeover = "It takes over when the other consumer goes."
        status.standby = " ".join([*known, takeover]) if len(known) == len(self._all) else None
        status.blind_spot = " ".join([BLIND_SPOT, *(f"It is the standby for {each}" for each in known)])

    def report_oldest(self, received: float | None) -> None:
        self._oldest = received
        self.context.status.oldest = min((q._oldest for q in self._all if q._oldest), default=None)

    def warn_once(self, event: str, detail: str, about: str = "") -> None:
        if event + about not in self._warned:
            self._warned.add(event + about)
            self.context.log.warning(event, detail=detail, **({"queue": self.line} if self.line else {}))
