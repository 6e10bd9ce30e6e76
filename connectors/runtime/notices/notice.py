"""What a notice says."""

import socket
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gateway_client import printable

PARKED = "parked"
"""The key of the parked list's trouble, the only one that is notified again as it grows."""
_LONGEST_QUOTE = 300


class Trouble(NamedTuple):
    headline: str
    cause: str
    """May contain `{}`, which `quoted` replaces."""
    next_step: str
    quoted: str = ""
    """Text from a source, a sink or a config. It is escaped, so that no service takes it for markup."""


class Notice(NamedTuple):
    connector: str
    troubles: Sequence[Trouble]
    ended: Sequence[str] = ()
    """The headlines of the troubles that have ended."""

    def title(self, quote: Callable[[str], str] = str) -> str:
        headlines = ", ".join(dict.fromkeys(trouble.headline for trouble in self.troubles))
        over = f"no longer {', '.join(dict.fromkeys(self.ended))}"
        return f"Doorstep {quote(self.connector)} on {socket.gethostname()}: {headlines or over}"

    def body(self, quote: Callable[[str], str] = str) -> str:
        paragraphs = []
        for trouble in self.troubles:
            quoted = quote(printable(trouble.quoted)[:_LONGEST_QUOTE])
            paragraphs.append(f"{trouble.cause.replace('{}', quoted)}\n{trouble.next_step}")
        paragraphs += [f"This is over: {headline}." for headline in dict.fromkeys(self.ended)]
        return "\n\n".join(paragraphs)
