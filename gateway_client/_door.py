"""The platform's queue door."""

from http.client import responses
from typing import Self

from gateway_client._credentials import NoCredentialError, credential_for
from gateway_client._exchange import Exchange
from gateway_client._message import (
    HEADER_NAME,
    Message,
    content_disposition,
    header_value,
    new_correlation,
    valid_content_type,
    wire_identity,
)
from gateway_client._outcomes import Answer, Outcome, outcome_of, retry_after
from gateway_client._settings import FRAMING_HEADERS, DoorSettings
from gateway_client._text import public_url, quoted
from gateway_client._transport import BrokenError, Reply, Request


class Door:
    """Posts messages under one credential. Each call gives an `Answer`; retrying is the caller's choice.

    async with Door(DoorSettings(url="http://127.0.0.1:8080", flow="orders", token="…")) as door:
        answer = await door.post(Message("order-17", b"{}", "application/json"))
    """

    def __init__(self, settings: DoorSettings, connector: str = "gateway-client") -> None:
        self.settings = settings
        self.connector = connector
        self.address = public_url(settings.queue_url)
        self._queue_url = settings.queue_url
        self._target = Request.to("POST", self._queue_url, {}).target
        self._moved = settings.outcomes.by_status()
        self._fixed_secrets = settings.fixed_secrets()
        self._exchange = Exchange(settings)
        self._credential = credential_for(settings, self._exchange)
        own = {"User-Agent": "doorstep", settings.connector_header: header_value(connector)}
        given = {name: value.get_secret_value().strip() for name, value in settings.headers.items()}
        self._headers = {name.lower(): value for name, value in {**own, **given}.items() if name}
        self._reserved = FRAMING_HEADERS | {"authorization", self._credential.header.lower()}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._exchange.aclose()

    async def post(self, message: Message, correlation: str | None = None) -> Answer:
        headers = self._headers_for(message, correlation or new_correlation())
        return await self._call(Request.to("POST", self._queue_url, headers, message.body))

    async def probe(self) -> Answer:
        """Tests the credential without posting anything."""
        return await self._call(Request.to("HEAD", self._queue_url, dict(self._headers)))

    async def post_events(self, lines: bytes) -> Answer:
        """Posts JSON Lines to the journal. `Journal` does so in batches."""
        if not self.settings.journal_url:
            raise ValueError("this door has no journal: set its url and journal_path")
        headers = {**self._headers, "content-type": "application/x-ndjson"}
        return await self._call(Request.to("POST", self.settings.journal_url, headers, lines))

    def explain_stop(self, answer: Answer) -> str:
        """One line for a refused credential: the door, its words, the setting and the remedy."""
        return f"The credential for {self.address} was refused ({answer}). {self._credential.remedy}"

    def _headers_for(self, message: Message, correlation: str) -> dict[str, str]:
        settings = self.settings
        # A source's own headers come first, so that they can replace none of ours.
        headers = {
            name.lower(): header_value(value)
            for name, value in message.headers.items()
            if HEADER_NAME.fullmatch(name) and name.lower() not in self._reserved
        }
        headers["content-type"] = valid_content_type(message.content_type)
        headers.update(self._headers)
        headers[settings.identity_header.lower()] = wire_identity(message.identity)
        correlation = headers[settings.correlation_header.lower()] = header_value(correlation)
        headers[settings.trace_header.lower()] = f"00-{correlation}-{new_correlation()[:16]}-01"
        if message.filename is not None:
            name = settings.filename_header.lower()
            encode = content_disposition if name == "content-disposition" else header_value
            headers[name] = encode(message.filename)
        headers.pop("", None)  # Headers that the settings turned off.
        return headers

    async def _call(self, request: Request) -> Answer:
        try:
            presented = await self._credential.value()
            answer = await self._send(request, presented)
            if answer.outcome is Outcome.STOP and await self._credential.renewed(presented):
                answer = await self._send(request, await self._credential.value())
        except NoCredentialError as error:
            return error.answer
        except BrokenError as error:
            return Answer(Outcome.UNAVAILABLE, None, self._quoted(str(error)), remedy=error.remedy)
        return answer

    async def _send(self, request: Request, credential: str | None) -> Answer:
        if credential:
            request = request._replace(
                headers={**request.headers, self._credential.header.lower(): credential}
            )
        reply = await self._exchange.send(
            request, is_message=request.method == "POST" and request.target == self._target
        )
        outcome = self._moved.get(reply.status) or outcome_of(reply.status)
        if outcome is Outcome.ACCEPTED:
            return Answer(outcome, reply.status)
        wait = retry_after(reply.header(b"retry-after"))
        ambiguous = reply.status == 500 and 500 not in self._moved
        return Answer(outcome, reply.status, self._words(reply), wait, ambiguous)

    def _words(self, reply: Reply) -> str:
        if 300 <= reply.status < 400:
            target = self._quoted(public_url(reply.header(b"location") or "an unreadable address"))
            return f"redirects to {target}, which is never followed; correct the door's URL"
        return self._quoted(reply.body.decode(errors="replace")) or responses.get(reply.status, "")

    def _quoted(self, text: str) -> str:
        return quoted(text, self._fixed_secrets.union(self._credential.secrets))
