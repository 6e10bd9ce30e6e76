"""A STOMP broker that sends whatever bytes it is told to, for faults that a real one will not give."""

import socket
from dataclasses import dataclass, field

from rig.brokers import Frame
from rig.listener import Listener, hang_up
from rig.waiting import wait_until

_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", "\r": r"\r", ":": r"\c"})


def frame(command, headers, body=b"", *, eol="\n", end=b"\0\n"):
    """RabbitMQ and ActiveMQ both end a frame with NUL and a line feed."""
    lines = [f"{name.translate(_ESCAPES)}:{str(text).translate(_ESCAPES)}" for name, text in headers.items()]
    return eol.join([command, *lines, "", ""]).encode() + body + end


def message(identity, body, headers=None, **framing):
    """A header given as None is left out."""
    usual = {"message-id": identity, "ack": f"ack-{identity}", "content-length": len(body)}
    given = {name: text for name, text in (usual | (headers or {})).items() if text is not None}
    return frame("MESSAGE", given, body, **framing)


@dataclass
class Session:
    """One connection, and the frames that the client has sent on it."""

    socket: socket.socket
    frames: list[Frame] = field(default_factory=list)
    beats: int = 0

    def send(self, data):
        self.socket.sendall(data)

    def hang_up(self):
        hang_up(self.socket)

    def sent(self, command):
        return [frame.headers for frame in self.frames if frame.command == command]

    @property
    def acks(self):
        return [headers["id"] for headers in self.sent("ACK")]

    def wait_for_acks(self, count):
        wait_until(lambda: len(self.acks) >= count, f"{count} ACKs")
        return self.acks


class ScriptedBroker(Listener):
    """Answers CONNECT with `greeting`, and gives every receipt but those of the `ignored` commands."""

    def __init__(self, *, tls=None, heartbeat="0,0", greeting=None, ignored=(), end=b"\0\n"):
        super().__init__()
        connected = frame("CONNECTED", {"version": "1.2", "heart-beat": heartbeat}, end=end)
        self.greeting = connected if greeting is None else greeting
        self.ignored = ignored
        self.sessions = []
        self._end = end
        self._tls = tls

    def source(self, **overrides):
        tls = {"tls": self._tls.settings()} if self._tls else {}
        return {"type": "stomp", "brokers": [self.address], "queue": "/queue/orders", **tls, **overrides}

    def subscription(self, number=1):
        """Waits for the `number`-th connection that subscribes."""

        def subscribed():
            return [session for session in self.sessions if session.sent("SUBSCRIBE")][number - 1 :]

        return wait_until(subscribed, f"subscription {number}")[0]

    def _serve(self, client, number):
        if self._tls:
            context = self._tls.server_context(require_client_cert=True)
            client = context.wrap_socket(client.dup(), server_side=True)
        session = Session(client)
        self.sessions.append(session)
        with client:
            pending = b""
            while data := client.recv(65536):
                session.beats += not data.strip(b"\n")
                *whole, pending = (pending + data).split(b"\0")
                for text in whole:
                    command, *lines = text.decode().strip("\n").split("\n")
                    headers = dict(line.split(":", 1) for line in lines)
                    self._answer(session, command, headers)
                    session.frames.append(Frame(command, headers, b""))

    def _answer(self, session, command, headers):
        if command in ("CONNECT", "STOMP"):
            session.send(self.greeting)
        elif "receipt" in headers and command not in self.ignored:
            session.send(frame("RECEIPT", {"receipt-id": headers["receipt"]}, end=self._end))
