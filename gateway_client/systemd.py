"""Notifications to systemd. Without systemd, these do nothing."""

import os
import socket
import sys
from contextlib import suppress

from gateway_client._text import printable

_STATUS_LIMIT = 800


def is_listening() -> bool:
    return bool(os.environ.get("NOTIFY_SOCKET"))


def notify(**fields: object) -> None:
    """Never blocks or raises: delivery must not depend on systemd."""
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    lines = (f"{name}={printable(str(value))[:_STATUS_LIMIT]}\n" for name, value in fields.items())
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        abstract = address.startswith("@")
        sender.sendto(
            "".join(lines).encode(), socket.MSG_DONTWAIT, f"\0{address[1:]}" if abstract else address
        )


def logs_to_journald() -> bool:
    """Whether stderr is the journal. The variable can mislead: a child with a redirected log inherits it."""
    with suppress(OSError):
        log = os.fstat(sys.stderr.fileno())
        return os.environ.get("JOURNAL_STREAM") == f"{log.st_dev}:{log.st_ino}"
    return False
