"""A whole source of messages: each unread mail is delivered as it is, and then marked as read."""

import asyncio
import imaplib
from collections.abc import AsyncIterator, Callable
from datetime import datetime
from typing import Any, TypeVar

from pydantic import SecretStr

from connectors.contract import (
    BaseConnector,
    CatalogEntry,
    CaughtUp,
    CredentialError,
    Manifest,
    Message,
    Period,
    RawItem,
    SourceSettings,
    Stage,
    TlsSettings,
    TooLargeError,
    Verdict,
    register,
)

T = TypeVar("T")

TIMEOUT = 30


class ImapSettings(SourceSettings):
    host: str
    """The server's name."""
    port: int = 993
    """Its port."""
    username: str
    """The account whose inbox is read."""
    password: SecretStr
    """Its password."""
    encrypt: bool = True
    """Whether to use TLS."""
    tls: TlsSettings = TlsSettings()
    poll_interval: Period = 30
    """How long it waits between looks at the inbox."""


class Inbox:
    """It logs in for each call, so no call depends on a connection that an outage may have ended."""

    def __init__(self, settings: ImapSettings) -> None:
        self._settings = settings

    async def call(self, work: Callable[[imaplib.IMAP4, str], T]) -> T:
        """`work` runs on a thread, as imaplib blocks. It gets the UIDVALIDITY, within which a UID lasts."""
        return await asyncio.to_thread(self._call, work)

    def _call(self, work: Callable[[imaplib.IMAP4, str], T]) -> T:
        settings = self._settings
        with self._connect() as imap:
            try:
                imap.login(settings.username, settings.secret("password") or "")
            except imap.error as error:
                if "AUTHENTICATIONFAILED" not in str(error):
                    raise
                key = settings.secret_setting("password")
                raise CredentialError(f"{settings.host} refused the login. Correct source.{key}.") from None
            imap.select()
            return work(imap, imap.response("UIDVALIDITY")[1][0].decode())

    def _connect(self) -> imaplib.IMAP4:
        host, port = self._settings.host, self._settings.port
        if self._settings.encrypt:
            return imaplib.IMAP4_SSL(host, port, ssl_context=self._settings.tls.context(), timeout=TIMEOUT)
        return imaplib.IMAP4(host, port, timeout=TIMEOUT)


class Mail(RawItem):
    def __init__(self, inbox: Inbox, validity: str, uid: str, size: int, body: bytes | None) -> None:
        super().__init__(f"imap:{validity}:{uid}", size)
        self.body = body
        """None if it is too large."""
        self._inbox, self._validity, self._uid = inbox, validity, uid

    async def settle_at_source(self) -> None:
        def mark_as_read(imap: imaplib.IMAP4, validity: str) -> None:
            if validity == self._validity:  # If not, this UID may now be another mail's.
                _by_uid(imap, "STORE", self._uid, "+FLAGS", r"(\Seen)")

        await self._inbox.call(mark_as_read)


@register
class ImapConnector(BaseConnector[ImapSettings, Mail]):
    manifest = Manifest(type="imap", title="IMAP inbox", config=ImapSettings)

    async def fetch(self, since: datetime | None) -> AsyncIterator[Mail | CaughtUp]:
        inbox = Inbox(self.settings)
        while True:
            for uid in await inbox.call(_unread):
                if mail := await self._load(inbox, uid):
                    yield mail
            yield CaughtUp()
            await self.context.rest(self.settings.poll_interval)

    def normalize(self, raw: Mail) -> Message:
        if raw.body is None:
            raise TooLargeError
        return Message(raw.identity, raw.body, "message/rfc822")

    async def list_catalog(self) -> list[CatalogEntry]:
        return [CatalogEntry("mailbox", "INBOX")]

    async def check_connection(self) -> list[Stage]:
        unread = await Inbox(self.settings).call(_unread)
        return [Stage("inbox", Verdict.PASSED, f"{len(unread)} unread")]

    async def _load(self, inbox: Inbox, uid: str) -> Mail | None:
        """None if it has gone since the listing."""
        ceiling = self.context.sink.ceiling

        def load(imap: imaplib.IMAP4, validity: str) -> Mail | None:
            if not (line := _by_uid(imap, "FETCH", uid, "RFC822.SIZE")[0]):
                return None
            size = int(line.partition(b"RFC822.SIZE")[2].strip(b" )").split()[0])
            # PEEK, or the server would mark it as read before it is safe anywhere else.
            body = _by_uid(imap, "FETCH", uid, "BODY.PEEK[]")[0][1] if size <= ceiling else None
            return Mail(inbox, validity, uid, size, body)

        return await inbox.call(load)


def _unread(imap: imaplib.IMAP4, validity: str) -> list[str]:
    return [uid.decode() for uid in _by_uid(imap, "SEARCH", "UNSEEN")[0].split()]


def _by_uid(imap: imaplib.IMAP4, command: str, *arguments: str) -> list[Any]:
    status, data = imap.uid(command, *arguments)
    if status != "OK":
        raise imap.error(f"{command} was answered with {status} {data}")
    return data
