"""stomp.py encodes the frames that are sent; Doorstep handles the socket.

stomp.py's own transport drops a frame after two heartbeats in one read, and cuts one at a NUL in a header. It
has no deadlines, no size limit and no way to notice that a TLS peer has gone.
"""

import logging
import os
from collections.abc import Callable

# Importing stomp.py would otherwise look up this host's name, which can block on DNS.
os.environ.setdefault("STOMP_SKIP_HOSTNAME_SCAN", "1")

from stomp.protocol import Protocol12
from stomp.transport import BaseTransport
from stomp.utils import parse_headers

__all__ = ["Protocol12", "parse_headers", "protocol_over"]

# At DEBUG, stomp.py logs the passcode and every body.
logging.getLogger("stomp.py").disabled = True


class _Transport(BaseTransport):
    def __init__(self, write: Callable[[bytes], None], vhost: str) -> None:
        super().__init__(auto_decode=False)  # type: ignore[no-untyped-call]
        self.vhost = vhost
        self.current_host_and_port = (vhost, 0)
        self._write = write

    def send(self, encoded_frame: bytes) -> None:
        self._write(encoded_frame)


def protocol_over(write: Callable[[bytes], None], vhost: str) -> Protocol12:
    return Protocol12(_Transport(write, vhost))
