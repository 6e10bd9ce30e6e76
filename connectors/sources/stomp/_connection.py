"""One STOMP 1.2 connection. Every wait has a deadline, and any ERROR ends it."""

import asyncio
import re
import socket
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

from connectors.contract import Address, SettingError, described
from connectors.sources.stomp._dialects import is_artemis, spans_activemq_queues
from connectors.sources.stomp._errors import BrokerError, IntakeError, complaint, network_failure
from connectors.sources.stomp._frames import Frame, FrameReader
from connectors.sources.stomp._headers import escaped
from connectors.sources.stomp._settings import PREFETCH_HEADERS, StompSettings
from connectors.sources.stomp._stomp_py import protocol_over

_MISSED_BEATS = 4
"""ActiveMQ skips a beat after each message, so a healthy gap can be two."""
_DISCONNECT_SILENCE = 2.0
_STALLED_FRAME = 5.0
_ARTEMIS_BYTES_PER_MESSAGE = 10240
_PING_TRANSACTION = "ping"
"""Always the same, since Artemis keeps a session for each transaction id until the connection ends."""
_TRANSFORMATION_REMEDY = (
    "ActiveMQ does that when a transformation fails: see its log. It needs the XStream and Jettison jars, "
    "and must trust the class of an ObjectMessage."
)


class Connection(asyncio.Protocol):
    def __init__(self, settings: StompSettings, scratch: Path, used_headers: Sequence[str] = ()) -> None:
        self.ended: BrokerError | None = None
        self.server = ""
        """The broker's name and version, such as `RabbitMQ/4.2.5`, if it gives them."""
        self.on_message: Callable[[Frame], None] = lambda _: None
        self.on_headers: Callable[[Frame], None] = lambda _: None
        """Called when a message's headers have arrived, but not yet its body."""
        self.on_end: Callable[[BrokerError], None] = lambda _: None
        self.active_at = time.monotonic()
        """When anything but a heartbeat was last sent or received."""
        self.unconfirmed_acks = False
        """True from sending an ACK until a later receipt shows that the broker has handled it."""
        self._last_ack_before = 0
        """The number of the first receipt requested after the last ACK."""
        self._settings = settings
        self._passcode: str | None = None
        self._reader = FrameReader(scratch, used_headers=used_headers)
        self._protocol = protocol_over(self._write, _for_connect(settings.vhost))
        self._transport: asyncio.Transport | None = None
        self._answers: dict[str, asyncio.Future[Frame | None]] = {}
        self._outgoing = b""
        self._receipts = 0
        self._heartbeats: asyncio.Task[None] | None = None
        self._heard = False
        self._paused = False
        self._unfinished: Frame | None = None

    async def open(self, address: Address, *, client_id: str | None = None) -> None:
        settings = self._settings
        try:
            self._passcode = settings.secret("passcode")
            context = settings.tls.context() if settings.tls else None
            async with asyncio.timeout(settings.connect_timeout):
                await asyncio.get_running_loop().create_connection(lambda: self, *address, ssl=context)
        except SettingError as error:
            raise BrokerError(error.cause, error.remedy) from None
        except TimeoutError:
            raise self._no_answer() from None
        except OSError as error:
            raise network_failure(error) from None
        beat = round(settings.heartbeat * 1000)
        given = {"login": settings.login, "passcode": self._passcode, "client-id": client_id}
        headers = {name: _for_connect(value) for name, value in given.items() if value}
        self._protocol.connect(headers=headers | {"heart-beat": f"{beat},{beat}"})
        connected = await self._wait_for("CONNECTED", settings.connect_timeout)
        if connected is None or self.ended:
            raise self._end(self._no_answer())
        if connected.headers.get("version") != "1.2":
            raise self._end(BrokerError("it does not speak STOMP 1.2", "Upgrade the broker."))
        self.server = connected.headers.get("server", "")
        theirs, ours = _negotiated(beat, connected.headers.get("heart-beat", ""))
        self._heartbeats = asyncio.create_task(self._keep_alive(ours, theirs))

    async def subscribe(self, destination: str, prefetch: int) -> None:
        settings = self._settings
        durable = settings.durable_subscription
        # Each broker reads its own of these and ignores the rest.
        headers = dict.fromkeys(PREFETCH_HEADERS, str(prefetch))
        headers["consumer-window-size"] = str((prefetch - 1) * _ARTEMIS_BYTES_PER_MESSAGE)
        headers["subscription-type"] = "MULTICAST" if durable else "ANYCAST"
        if durable:
            headers |= {"durable": "true", "auto-delete": "false"}
            headers |= {"activemq.subscriptionName": durable, "durable-subscription-name": durable}
        headers |= settings.subscribe_headers
        # Asked for a receipt, ActiveMQ starts with a prefetch of 0. On raising that, it wakes only the queue
        # with this exact name, so the queues behind a wildcard would not deliver their backlog.
        if not spans_activemq_queues(self.server, destination):
            headers["receipt"] = self._new_receipt()
        self._protocol.subscribe(destination, durable or "doorstep", "client-individual", headers)
        await (self._await_response(headers["receipt"]) if "receipt" in headers else self.ping())

    def browse(self, destination: str) -> None:
        """Has ActiveMQ Classic show the first message that a subscription could get, without taking it."""
        headers = {"browser": "true", "activemq.prefetchSize": "1"}
        if selector := self._settings.subscribe_headers.get("selector"):
            headers["selector"] = selector
        self._protocol.subscribe(destination, "doorstep-browser", "client-individual", headers)

    def ack(self, token: str) -> None:
        self._write(b"ACK\nid:%b\n\n\0" % escaped(token))  # stomp.py takes ten times as long.
        self.unconfirmed_acks, self._last_ack_before = True, self._receipts + 1

    async def ping(self) -> None:
        """Makes a round trip, with an empty transaction, to tell an empty queue from a stalled connection."""
        await self._await_response(self._send_ping())

    def after_round_trip(self, callback: Callable[[bool], None]) -> None:
        """Calls back with True once the broker has handled all that was sent, or False if the link ends."""
        answer = self._answers[self._send_ping()] = asyncio.get_running_loop().create_future()
        answer.add_done_callback(lambda _: callback(answer.result() is not None))
        if self.ended:
            answer.set_result(None)

    async def close(self, give_up_at: float = 0) -> bool:
        """Disconnects. True if the broker confirmed that, which shows that no ACK was lost in a buffer.

        A broker may read nothing until it has sent all that was prefetched. So while bytes flow, the wait
        goes on until `give_up_at`.
        """
        try:
            return bool(self._heartbeats) and not self.ended and await self._disconnect(give_up_at)
        finally:
            self.abort()

    def abort(self) -> None:
        self._end(BrokerError("the connection was closed"))

    def throttle(self, paused: bool) -> None:
        if self._transport and not self.ended and paused != self._paused:
            self._paused, self.active_at = paused, time.monotonic()
            (self._transport.pause_reading if paused else self._transport.resume_reading)()

    @property
    def receiving(self) -> bool:
        return self._reader.mid_frame or self._paused

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        with suppress(OSError):
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

    def data_received(self, data: bytes) -> None:
        # Any byte counts as a heartbeat, so that a large frame does not time out.
        self._heard = True
        if len(data) > 64 or data.strip(b"\r\n"):
            self.active_at = time.monotonic()
        self._handle(self._reader.feed(data))

    def connection_lost(self, error: Exception | None) -> None:
        remedy = (
            "" if self._heartbeats else "Check the port, and whether it needs TLS or a client certificate."
        )
        if self._heartbeats and "transformation" in self._settings.subscribe_headers:
            remedy = _TRANSFORMATION_REMEDY
        closed = BrokerError("the broker closed the connection", remedy)
        self._end(network_failure(error) if isinstance(error, OSError) else closed)

    def _handle(self, frames: Iterable[Frame]) -> None:
        try:
            for frame in frames:
                if self.ended:
                    return
                if frame.command == "ERROR":
                    raise complaint(frame.headers.get("message", ""), frame.body or b"", self._passcode)
                if frame.command == "MESSAGE":
                    if is_artemis(self.server) and "message-id" in frame.headers:
                        # Artemis acks by message id. A publisher's `ack` header would hide its own.
                        frame.headers["ack"] = frame.headers["message-id"]
                    self.on_message(frame)
                else:
                    self._note_answer(frame.headers.get("receipt-id", frame.command), frame)
            before, self._unfinished = self._unfinished, self._reader.unfinished
            if self._unfinished and self._unfinished is not before and self._unfinished.command == "MESSAGE":
                self.on_headers(self._unfinished)
        except BrokerError as error:
            self._end(error)
        except Exception as error:
            remedy = "Give the connector more memory." if isinstance(error, MemoryError) else ""
            self._end(IntakeError(f"a message could not be read ({described(error)})", remedy))

    def _note_answer(self, name: str, frame: Frame) -> None:
        if name in self._answers and name.isdecimal() and int(name) >= self._last_ack_before:
            self.unconfirmed_acks = False
        self._resolve(name, frame)

    async def _disconnect(self, give_up_at: float) -> bool:
        assert self._heartbeats
        self._heartbeats.cancel()  # An unread heartbeat makes the broker reset, which loses the receipt.
        self._protocol.send_frame("DISCONNECT", {"receipt": (receipt := self._new_receipt())})
        answer = self._answers[receipt] = asyncio.get_running_loop().create_future()
        self.active_at = time.monotonic()
        give_up_at = max(give_up_at, self.active_at + _DISCONNECT_SILENCE)
        while (left := min(give_up_at, self.active_at + _DISCONNECT_SILENCE) - time.monotonic()) > 0:
            await asyncio.wait([answer], timeout=left)
            if answer.done():
                return answer.result() is not None
        return False

    def _send_ping(self) -> str:
        self._protocol.begin(_PING_TRANSACTION)
        self._protocol.abort(_PING_TRANSACTION, receipt=(receipt := self._new_receipt()))
        return receipt

    async def _await_response(self, receipt: str) -> None:
        """Waits for the receipt. A message counts too, since the receipt may be stuck behind a huge one."""
        before = self._reader.messages_begun
        answered = await self._wait_for(receipt, self._settings.connect_timeout)
        if self.ended or not (answered or self._reader.messages_begun > before):
            raise self._end(self._no_answer())

    async def _wait_for(self, name: str, deadline: float) -> Frame | None:
        if not self.ended:
            self._answers[name] = asyncio.get_running_loop().create_future()
            with suppress(TimeoutError):
                async with asyncio.timeout(deadline):
                    return await self._answers[name]
        return None

    def _resolve(self, name: str, frame: Frame | None) -> None:
        if (waiting := self._answers.pop(name, None)) and not waiting.done():
            waiting.set_result(frame)

    async def _keep_alive(self, ours: float, theirs: float) -> None:
        """Counts silence in iterations of this loop, so that our own stall is not blamed on the broker."""
        turn = min(interval / 2 for interval in (ours, theirs, 2) if interval)
        silent = unsent = 0.0
        while True:
            await asyncio.sleep(turn)
            unsent += turn
            if ours and unsent >= ours / 2 and self._transport:
                self._transport.write(b"\n")
                unsent = 0
            silent, self._heard = 0 if self._heard or self._paused else silent + turn, False
            if theirs and silent > theirs * _MISSED_BEATS:
                self._end(BrokerError(f"the broker was silent for {silent:.0f} s", "Check the network."))
            elif not self._paused and time.monotonic() - self.active_at > _STALLED_FRAME:
                self._handle(self._reader.stop_waiting())

    def _write(self, data: bytes) -> None:
        """Joins the frames from one iteration of the event loop into one write, to spare both ends."""
        if not self._outgoing:
            asyncio.get_running_loop().call_soon(self._flush)
        self._outgoing += data

    def _flush(self) -> None:
        data, self._outgoing = self._outgoing, b""
        if data and self._transport and not self.ended and not self._transport.is_closing():
            self.active_at = time.monotonic()
            self._transport.write(data)

    def _new_receipt(self) -> str:
        self._receipts += 1
        return str(self._receipts)

    def _no_answer(self) -> BrokerError:
        deadline = self._settings.connect_timeout
        return BrokerError(f"no answer within {deadline:g} s", "Check the address, and whether it needs TLS.")

    def _end(self, reason: BrokerError) -> BrokerError:
        """Ends the connection. Returns the first reason that was given for ending it."""
        if not self.ended:
            self._flush()
            self.ended = reason
            self.on_end(reason)
            if self._heartbeats:
                self._heartbeats.cancel()
            if self._transport:
                # Skip the TLS shutdown: a silent peer would never answer it.
                self._transport.abort()
            for name in list(self._answers):
                self._resolve(name, None)
        return self.ended


def _for_connect(value: str) -> str:
    """The standard exempts CONNECT from escaping, but RabbitMQ and ActiveMQ both unescape it."""
    return value.replace("\\", "\\\\")


def _negotiated(wanted_ms: int, offered: str) -> tuple[float, float]:
    """Seconds between the broker's beats, and between ours. 0 means none."""
    match = re.fullmatch(r" *(\d+) *, *(\d+) *", offered)
    if not (match and wanted_ms):
        return 0, 0
    theirs, ours = (int(ms) and max(int(ms), wanted_ms) / 1000 for ms in match.groups())
    return theirs, ours
