"""A source that lists a folder again and again, and fails while that has a file named `outage`."""

import asyncio
from pathlib import Path

from connectors.contract import BaseConnector, CaughtUp, Manifest, Message, RawItem, SourceSettings, register


class PollerSettings(SourceSettings):
    path: Path


class File(RawItem):
    def __init__(self, path):
        self.path, self.body = path, path.read_bytes()
        super().__init__(path.name, len(self.body))

    async def settle_at_source(self):
        self.path.unlink()


@register
class Poller(BaseConnector):
    manifest = Manifest(type="poller", title="A poller", config=PollerSettings)

    async def fetch(self, since):
        while True:
            files = [File(path) for path in sorted(self.settings.path.glob("[!.]*"))]
            if any(file.identity == "outage" for file in files):
                raise ConnectionError("it is down")
            for file in files:
                yield file
            yield CaughtUp()
            await asyncio.sleep(0.05)

    def normalize(self, raw):
        return Message(raw.identity, raw.body)

    async def list_catalog(self):
        return []

    async def check_connection(self):
        return []
