"""A loopback relay that adds a round trip's time to every connection, without slowing what is under way."""

import asyncio
import sys
from pathlib import Path

import uvloop

from rig.ports import HOST, is_listening
from rig.process import Process
from rig.service import Service


class Distance(Service):
    def __init__(self, folder: Path, target_port: int, round_trip: float) -> None:
        super().__init__(folder, "distance")
        self.port = self._ports.reserve()
        self._arguments = [str(self.port), str(target_port), str(round_trip / 2)]

    def wait_until_ready(self) -> None:
        self.process.wait_until(lambda: is_listening(self.port), "the relay to listen")

    def _launch(self) -> Process:
        return Process([sys.executable, "-P", __file__, *self._arguments], log_file=self.log_file)


async def _carry(origin: asyncio.StreamReader, target: asyncio.StreamWriter, delay: float) -> None:
    loop, waiting = asyncio.get_running_loop(), list[bytes]()

    def pass_on_the_oldest() -> None:  # Timers that are due together may fire in any order.
        data = waiting.pop(0)
        target.write(data) if data and not target.is_closing() else target.close()

    data = b"not the end"
    while data:
        try:
            data = await origin.read(2**18)
        except OSError:
            data = b""
        waiting.append(data)
        loop.call_later(delay, pass_on_the_oldest)


async def _serve(port: int, target_port: int, delay: float) -> None:
    async def relay(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        await asyncio.sleep(2 * delay)  # TCP's handshake.
        replies, server = await asyncio.open_connection(HOST, target_port)
        await asyncio.gather(_carry(requests, server, delay), _carry(replies, client, delay))

    await (await asyncio.start_server(relay, HOST, port)).serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
