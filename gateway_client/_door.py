"""The door: the platform's queue door, or any HTTP endpoint."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from typing import NamedTuple, Self

from gateway_client._credentials import NoCredentialError, credential_for
from gateway_client._exchange import Exchange
from gateway_client._message import Message, new_correlation
from gateway_client._outcomes import Answer, Outcome
from gateway_client._replies import Replies
from gateway_client._requests import Requests
from gateway_client._settings import DoorSettings
from gateway_client._text import public_url, quoted
from gateway_client._transport import CHUNK, BrokenError, ProxyLoginError, Reply, Request
from gateway_client.template import Lookup, Template, TemplateError, Values


class Preview(NamedTuple):
    """The parts of a message's request that are safe to show and differ between messages."""

    method: str
    url: str
    """Includes only those query parameters that have a placeholder."""
    headers: dict[str, str]
    form: dict[str, str]


class Door:
    """Posts messages under one credential. Each call gives an `Answer`; retrying is the caller's choice.

        async with Door(DoorSettings(url="http://127.0.0.1:8080", flow="orders", token="…")) as door:
            answer = await door.post(Message("order-17", b"{}", "application/json"))

    `placeholders` are names that the settings' templates may use beside the built-in ones. Each message
    supplies their values in `Message.values`.
    """

    def __init__(
        self, settings: DoorSettings, connector: str = "gateway-client", placeholders: Collection[str] = ()
    ) -> None:
        self.settings = settings
        self.connector = connector
        self.address = public_url(settings.queue_url.replace("{flow}", settings.flow or ""))
        self._placeholders = placeholders
        self._fixed_secrets = settings.fixed_secrets()
        self._exchange = Exchange(settings)
        self._credential = credential_for(settings, self._exchange)
        has_credential = settings.oauth2 or settings.secret("token") or settings.secret("password")
        self._requests = Requests(
            settings, connector, placeholders, self._credential.header if has_credential else ""
        )
        self._replies = Replies(settings, self._quoted)
        self.flow_varies = self._requests.address.flow.varies
        self.url_varies = self._requests.address.varies
        """Whether two messages can go to different URLs."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._exchange.aclose()

    async def post(self, message: Message, correlation: str | None = None) -> Answer:
        make, correlation = self._requests.for_message, correlation or new_correlation()
        try:
            if self._requests.reshapes_body and message.size > CHUNK:
                request = await asyncio.to_thread(make, message, correlation)
            else:
                request = make(message, correlation)
        except TemplateError as error:
            return Answer(Outcome.REFUSED, None, str(error))
        answer = await self._call(request, self._replies.answer_to_message, is_message=True)
        return replace(answer, about_url=True) if self.url_varies and _may_be_url_specific(answer) else answer

    async def probe(self) -> Answer:
        """Tests the credential without posting anything."""
        return await self._call(self._requests.probe(), self._replies.answer_to_probe)

    async def reach(self) -> Answer:
        """Fetches any token, and connects unless there is a proxy. Sends no request to the door."""
        try:
            await self._credential.value()
            if not self._exchange.is_proxied:
                await self._exchange.connect(self._requests.address.origin)
        except (NoCredentialError, BrokenError) as error:
            return self._failure(error)
        return Answer(Outcome.ACCEPTED)

    async def post_events(self, lines: bytes) -> Answer:
        """Posts JSON Lines to the journal. `Journal` does so in batches."""
        if not self.settings.journal_url:
            raise ValueError("this door has no journal: set its url and journal_path")
        return await self._call(
            self._requests.for_events(self.settings.journal_url, lines), self._replies.answer
        )

    def lookup(self, message: Message, correlation: str) -> Lookup:
        """The value of each placeholder for this message, with `flow` for its flow."""
        return self._requests.address.with_flow(Values(message, correlation, self.connector).of)

    def target(self, lookup: Lookup) -> str:
        """The path and query that a message goes to. Raises `TemplateError`."""
        return self._requests.address.target(lookup)

    def preview(self, lookup: Lookup) -> Preview:
        """Raises `TemplateError`."""
        address = self._requests.address
        path = self.target(lookup).partition("?")[0]
        parameters = (Template(text, self._placeholders) for text in address.query.text[1:].split("&"))
        query = "&".join(self._quoted(parameter.fill(lookup)) for parameter in parameters if parameter.names)
        url = f"{address.origin.scheme}://{address.origin.authority}{path}{'?' if query else ''}{query}"
        headers, form = (
            self._requests.varying_headers(lookup),
            self._requests.form_fields(lookup, varying=True),
        )
        masked = ({name: self._quoted(text) for name, text in texts.items()} for texts in (headers, form))
        return Preview(self.settings.method, url, *masked)

    def explain_stop(self, answer: Answer) -> str:
        """One line for a refused credential: the door, its reply, the setting and the remedy."""
        # Some proxies answer a wrong login with a 401, and a forbidden host with a 403.
        or_proxy = self._exchange.is_proxied and self._requests.address.origin.scheme == "http"
        also = " If that answer is the proxy's, check door.proxy." if or_proxy else ""
        return f"The credential for {self.address} was refused ({answer}). {self._credential.remedy}{also}"

    async def _call(
        self, request: Request, judge: Callable[[Reply], Answer], *, is_message: bool = False
    ) -> Answer:
        try:
            presented = await self._credential.value()
            answer = judge(await self._send(request, presented, is_message))
            if answer.outcome is Outcome.STOP and await self._credential.renewed(presented):
                answer = judge(await self._send(request, await self._credential.value(), is_message))
        except (NoCredentialError, BrokenError) as error:
            return self._failure(error)
        return answer

    def _send(self, request: Request, credential: str | None, is_message: bool) -> Awaitable[Reply]:
        if credential:
            request.headers[self._credential.header] = credential
        return self._exchange.send(request, is_message=is_message)

    def _failure(self, error: NoCredentialError | BrokenError) -> Answer:
        if isinstance(error, NoCredentialError):
            return error.answer
        status = 407 if isinstance(error, ProxyLoginError) else None
        return Answer(Outcome.UNAVAILABLE, status, self._quoted(str(error)), remedy=error.remedy)

    def _quoted(self, text: str) -> str:
        return quoted(text, self._fixed_secrets.union(self._credential.secrets))


def _may_be_url_specific(answer: Answer) -> bool:
    """Whether other URLs may still work. A rate limit, a proxy's login or a failed connection hits all."""
    status = answer.status or 0
    return answer.outcome is Outcome.UNAVAILABLE and (
        300 <= status < 400 or status in (404, 405) or status >= 500
    )
