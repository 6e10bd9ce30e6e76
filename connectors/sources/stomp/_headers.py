"""A frame's header block: parsing it, and reading one that is too large to keep."""

import re
from collections.abc import Iterable, Mapping

from connectors.sources.stomp._stomp_py import parse_headers

HEADER_LIMIT = 1024 * 1024
"""Of a larger block only the headers in use are kept, and each of those may be this large."""

DELIVERY_COUNTS = ("x-acquired-count", "x-delivery-count")

_ALWAYS_USED = (
    *("ack", "message-id", "amqp-message-id", "content-length", "content-type", "redelivered"),
    *("transformation", "message", "receipt-id", *DELIVERY_COUNTS),
)
_PROPERTIES = ("amqp-message-id", "content-type")
"""For these headers the last value counts: RabbitMQ sends the real one after any that imitates it."""

_STOMP_NAMES = {
    **dict.fromkeys(("jmscorrelationid", "correlation_id"), "correlation-id"),
    **dict.fromkeys(("jmsreplyto", "reply_to"), "reply-to"),
    "jmstype": "type",
    "jmspriority": "priority",
    "jmsexpiration": "expires",
    "jmstimestamp": "timestamp",
    "jmsmessageid": "message-id",
    "jmsdestination": "destination",
    "jmsredelivered": "redelivered",
    "message_id": "amqp-message-id",
    "content_type": "content-type",
    "content_encoding": "content-encoding",
    "app_id": "app-id",
    "user_id": "user-id",
}
"""Maps a header's JMS or AMQP name, in lower case, to its name over STOMP."""

_HEADER = re.compile(r"\n([^:\n]+):(.*)")


def parse_block(block: bytes | bytearray) -> tuple[str, dict[str, str]]:
    """The command and the headers. Bytes that are not UTF-8 are kept, as surrogates."""
    text = block.decode("utf-8", "surrogateescape")
    # Most blocks have no escape and no repeat, and need none of the work below.
    if (
        "\\" not in text
        and "\r" not in text
        and len(plain := dict(_HEADER.findall(text))) == text.count("\n")
    ):
        return text.partition("\n")[0], plain
    command, *lines = (line.removesuffix("\r") for line in text.split("\n"))
    # Of repeated headers the first counts, so a publisher cannot replace the broker's `ack`.
    headers: dict[str, str] = parse_headers(lines)
    if len(headers) < len(lines):
        last = parse_headers(lines[::-1])
        headers |= {name: last[name] for name in _PROPERTIES if name in last}
    return command, headers


def escaped(text: str) -> bytes:
    text = text.replace("\\", r"\\").replace("\n", r"\n").replace("\r", r"\r").replace(":", r"\c")
    return text.encode(errors="replace")


class HeaderSieve:
    """Reads one header block of any size, and keeps only the headers that the connector uses."""

    def __init__(self, command: bytes, also_used: Iterable[str]) -> None:
        names = [spelling for name in also_used for spelling in (name, _STOMP_NAMES.get(name.lower(), name))]
        self._command = command
        self._used = {escaped(name): name for name in (*_ALWAYS_USED, *names)}
        self._lines: dict[str, bytes | None] = {}
        """By header name. None stands for a line over the limit."""
        self._skipping = False
        """The buffer starts in the middle of a line that is over the limit."""
        self._searched = 0

    @property
    def block(self) -> bytes:
        return b"\n".join([self._command, *filter(None, self._lines.values())])

    @property
    def too_large(self) -> list[str]:
        """The names of the headers that are in use, but could not be kept."""
        return [name for name, line in self._lines.items() if line is None]

    def consume(self, buffer: bytearray) -> bool:
        """Consumes header lines from the buffer. True once the block has ended."""
        while (end := buffer.find(b"\n", self._searched)) >= 0:
            line = bytes(buffer[:end])
            del buffer[: end + 1]
            skipped, self._skipping, self._searched = self._skipping, False, 0
            if skipped:
                continue
            if line in (b"", b"\r"):
                return True
            self._keep_if_used(line)
        if not self._skipping and len(buffer) > HEADER_LIMIT:
            self._keep_if_used(bytes(buffer))
            self._skipping = True
        if self._skipping:
            buffer.clear()
        self._searched = len(buffer)
        return False

    def _keep_if_used(self, line: bytes) -> None:
        escaped_name, colon, _ = line.partition(b":")
        name = self._used.get(escaped_name)
        if colon and name and (name not in self._lines or name in _PROPERTIES):
            self._lines[name] = line if len(line) <= HEADER_LIMIT else None


def add_spellings(headers: dict[str, str], wanted: Iterable[str]) -> None:
    """Adds each wanted header under the config's name for it, be that a JMS or AMQP name or another case."""
    for name in wanted:
        if name not in headers:
            spellings = (name.lower(), _STOMP_NAMES.get(name.lower()))
            if found := next((other for other in headers if other.lower() in spellings), None):
                headers[name] = headers[found]


def delivery_count(headers: Mapping[str, str]) -> int | None:
    """How many times a quorum queue has delivered the message before. None unless it says so."""
    if headers.get("redelivered") != "true":
        return None
    if (count := next((headers[name] for name in DELIVERY_COUNTS if name in headers), None)) is None:
        return None
    return int(count) if re.fullmatch(r"[0-9]{1,9}", count) else 0
