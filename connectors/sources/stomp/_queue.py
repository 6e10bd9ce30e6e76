"""One of a connector's queues, and its share of the connector's context and status."""

from connectors.contract import LOOKAHEAD, Context, SinkState
from connectors.sources.stomp._dialects import queue_name
from connectors.sources.stomp._settings import StompSettings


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

    def report_oldest(self, received: float | None) -> None:
        self._oldest = received
        self.context.status.oldest = min((q._oldest for q in self._all if q._oldest), default=None)

    def warn_once(self, event: str, detail: str, about: str = "") -> None:
        if event + about not in self._warned:
            self._warned.add(event + about)
            self.context.log.warning(event, detail=detail, **({"queue": self.line} if self.line else {}))
