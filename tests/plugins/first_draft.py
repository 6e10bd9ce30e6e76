"""A source as one first writes it: it polls blindly, never says `CaughtUp`, and catches no error."""

import asyncio
import imaplib

from pydantic import SecretStr

from connectors.contract import (
    BaseConnector,
    CatalogEntry,
    Manifest,
    Message,
    RawItem,
    SourceSettings,
    Stage,
    Verdict,
    register,
)


class DraftSettings(SourceSettings):
    host: str
    port: int
    username: str
    password: SecretStr


class Mail(RawItem):
    def __init__(self, source, uid, body):
        super().__init__(f"mail-{uid}", len(body))
        self.source, self.uid, self.body = source, uid, body

    async def settle_at_source(self):
        with self.source.connect() as imap:
            imap.uid("STORE", self.uid, "+FLAGS", "\\Seen")


@register
class Draft(BaseConnector):
    manifest = Manifest(type="draft", title="A first draft", config=DraftSettings)

    def connect(self):
        imap = imaplib.IMAP4(self.settings.host, self.settings.port)
        imap.login(self.settings.username, self.settings.password.get_secret_value())
        imap.select()
        return imap

    async def open(self):
        self.connect().logout()

    async def fetch(self, since):
        while True:
            with self.connect() as imap:
                for uid in imap.uid("SEARCH", "UNSEEN")[1][0].decode().split():
                    yield Mail(self, uid, imap.uid("FETCH", uid, "BODY.PEEK[]")[1][0][1])
            await asyncio.sleep(0.05)

    def normalize(self, raw):
        return Message(raw.identity, raw.body, "message/rfc822")

    async def list_catalog(self):
        return [CatalogEntry("mailbox", "INBOX")]

    async def check_connection(self):
        self.connect().logout()
        return [Stage("login", Verdict.PASSED)]
