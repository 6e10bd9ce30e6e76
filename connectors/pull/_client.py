"""Reads an API: within its rate limit, with retries, and with the credential going to no other host."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import aclosing
from functools import cached_property
from importlib.metadata import version
from typing import Any, ClassVar, Protocol

import httpx

from connectors.contract import Context, CredentialError, TlsSettings, described
from connectors.pull._errors import NotFoundError, RefusedError, ThrottledError, TransientError
from connectors.pull._limiter import Limiter
from connectors.pull._manifest import ApiManifest
from connectors.pull._reply import LONGEST_PAUSE, Reply
from connectors.pull._settings import ApiSettings, NetworkSettings
from gateway_client import quoted

REPLY_LIMIT = 64 * 1024 * 1024
_ATTEMPTS = 4
_THROTTLED_ATTEMPTS = 10
_REDIRECTS = 5

Params = Mapping[str, Any]


def reply_error(reply: Reply, words: str) -> Exception:
    """The error for a failed reply, other than a refused credential."""
    status = reply.status
    if status == 429 or (status == 503 and "retry-after" in reply.headers):
        return ThrottledError(words)
    if status >= 500 or status in (407, 408, 425):
        return TransientError(words)
    return (NotFoundError if status in (404, 410) else RefusedError)(words, status)


class Wire:
    """Sends single requests, each with a deadline. Follows no redirect, and adds no credential."""

    def __init__(self, network: NetworkSettings, tls: TlsSettings) -> None:
        self._network = network
        self._tls = tls
        self._clock = (time.time(), time.monotonic())

    @property
    def now(self) -> float:
        """The current time by the clock of the server that answered last."""
        date, heard_at = self._clock
        return date + time.monotonic() - heard_at

    async def send(self, request: httpx.Request) -> Reply:
        request.headers.setdefault("Accept", "application/json")
        url, timeout, body = request.url, self._network.timeout, bytearray()
        try:
            async with asyncio.timeout(timeout):
                async with aclosing(await self.open(request)) as response:
                    async for chunk in response.aiter_bytes():
                        body += chunk
                        if len(body) > REPLY_LIMIT:
                            raise RefusedError(f"{url.path} answered with over {REPLY_LIMIT} bytes")
        except TimeoutError:
            raise TransientError(f"{url.host} did not answer {url.path} within {timeout:g} s") from None
        except (httpx.RequestError, OSError) as error:
            raise TransientError(f"cannot reach {url.netloc.decode()} ({described(error)})") from None
        link = response.links.get("next", {}).get("url")
        reply = Reply(url, response.status_code, response.headers, bytes(body), link and str(url.join(link)))
        self._clock = (reply.date, time.monotonic())
        return reply

    async def open(self, request: httpx.Request) -> httpx.Response:
        """Streams a reply of any size. The caller sets deadlines, closes it, and handles httpx's errors."""
        request.headers.setdefault("Accept-Encoding", "gzip")
        request.headers.setdefault("User-Agent", self._agent)
        return await self._transport.handle_async_request(request)

    async def aclose(self) -> None:
        if "_transport" in vars(self):
            await self._transport.aclose()

    @cached_property
    def _agent(self) -> str:
        return f"doorstep/{version('doorstep')}"

    @cached_property
    def _transport(self) -> httpx.AsyncHTTPTransport:
        """A bare transport, since a client's session cookies would hide that the token has been revoked."""
        proxy = self._network.secret("proxy")
        return httpx.AsyncHTTPTransport(verify=self._tls.context(), proxy=proxy, trust_env=False)


class Caller(Protocol):
    """What a client needs of its connector."""

    manifest: ClassVar[ApiManifest]
    context: Context

    @property
    def settings(self) -> ApiSettings: ...

    @property
    def base_url(self) -> str: ...

    @property
    def starting_rate(self) -> float: ...

    def headers(self) -> dict[str, str]: ...

    def check_reply(self, reply: Reply) -> None: ...

    def cost_of(self, reply: Reply) -> float: ...


class Client:
    def __init__(self, connector: Caller) -> None:
        settings, manifest = connector.settings, connector.manifest
        self.limiter = Limiter(
            settings, connector.context, connector.starting_rate, manifest.rate_limit_scope
        )
        self.on_reply: Callable[[], None] = lambda: None
        self._connector = connector
        self._settings = settings
        self._wire = Wire(settings.network, settings.tls)

    @property
    def now(self) -> float:
        """The current time by the server's clock, which is the clock of its change times."""
        return self._wire.now

    async def get(self, path: str, params: Params | None = None) -> Reply:
        """`path` is below the connector's `base_url`, or a link from a reply. None omits a parameter."""
        url = httpx.URL(self._connector.base_url + path if path.startswith("/") else path)
        if params:
            url = url.copy_merge_params({name: value for name, value in params.items() if value is not None})
        for _ in range(_REDIRECTS):
            self._check_origin(url)
            reply = await self._with_retries(url)
            if reply.status < 300:
                self.on_reply()
                return reply
            url = url.join(reply.headers["location"])
        raise TransientError(f"{url.path} redirects without end")

    async def json(self, path: str, params: Params | None = None) -> Any:
        return (await self.get(path, params)).json

    def words(self, reply: Reply) -> str:
        """The request's path and the start of its reply, with secrets masked."""
        sent = [*self._connector.headers().values(), self._settings.secret("token")]
        secrets = {value.rpartition(" ")[2] for value in sent if value}
        text = quoted(reply.body[:4096].decode(errors="replace"), secrets)
        return f"{quoted(reply.url.path, secrets)} answered {reply.status} {text}".strip()

    def denied(self, reply: Reply, hint: str = "") -> CredentialError:
        setting = self._settings.secret_setting("token")
        return CredentialError(
            f"{self._connector.manifest.title} refused the credential: {self.words(reply)}. "
            f"Put a valid token in source.{setting}, and start the daemon again. {hint}".strip()
        )

    async def aclose(self) -> None:
        await self.limiter.aclose()
        await self._wire.aclose()

    def _check_origin(self, url: httpx.URL) -> None:
        home = httpx.URL(self._connector.base_url)
        if (url.scheme, url.netloc) != (home.scheme, home.netloc):
            raise TransientError(
                f"the source points to {url.scheme}://{url.netloc.decode()}, which gets no credential. "
                "If that is the site's true address, put it in source.url"
            )

    async def _with_retries(self, url: httpx.URL) -> Reply:
        context = self._connector.context
        failures = throttles = 0
        while True:
            key = self.limiter.key_for(url)
            await self.limiter.admit(key)
            try:
                reply = await self._wire.send(httpx.Request("GET", url, headers=self._connector.headers()))
                await self._judge(key, reply, throttles)
            except ThrottledError:
                if (throttles := throttles + 1) == _THROTTLED_ATTEMPTS:
                    raise
            except TransientError:
                if (failures := failures + 1) == _ATTEMPTS:
                    raise
                await asyncio.sleep(context.backoff.delay(failures))
            else:
                return reply

    async def _judge(self, key: str, reply: Reply, throttles: int) -> None:
        try:
            self._connector.check_reply(reply)
            self._check_status(reply)
        except ThrottledError as error:
            spent = quota.resets_in if (quota := reply.quota) and quota.remaining <= 0 else None
            pause = reply.retry_after or spent or min(error.wait * 2**throttles, LONGEST_PAUSE)
            self._connector.context.log.info("throttled", detail=f"{error}. Waiting {pause:g} s.")
            await self.limiter.overloaded(key, pause)
            raise
        except RefusedError:
            await self.limiter.passed(key, 1, reply.quota)
            raise
        await self.limiter.passed(key, self._connector.cost_of(reply), reply.quota)

    def _check_status(self, reply: Reply) -> None:
        if reply.status < 300 or (reply.status < 400 and "location" in reply.headers):
            return
        raise self.denied(reply) if reply.status == 401 else reply_error(reply, self.words(reply))
