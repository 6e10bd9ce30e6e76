"""What a broker's errors mean, and their remedies."""

import re
import ssl

from connectors.contract import Address
from connectors.sources.stomp._settings import StompSettings

_REFUSED_CREDENTIAL = re.compile(
    r"Access refused for user|Virtual host '.*' access denied|ACCESS_REFUSED - .* refused for user"
    r"|or password is invalid|is not authorized to|Unable to validate user|does not have permission",
)

_EXCLUSIVE_USE = "in exclusive use"
_SELECTOR_REMEDY = "Correct source.subscribe_headers.selector, as in region = 'north', and restart."
_REMEDIES = {
    "PRECONDITION_FAILED": "The queue exists with other arguments: write source.queue as /amq/queue/NAME.",
    "NOT_FOUND": "Create the queue, or correct source.queue and source.vhost.",
    _EXCLUSIVE_USE: "Another consumer has the queue to itself; this one takes over when that one goes.",
    "InvalidSelector": _SELECTOR_REMEDY,
    "Invalid filter": _SELECTOR_REMEDY,
    "estination": 'Write source.queue as "/queue/NAME".',
    "Server cancelled subscription": "The queue was deleted, or its node went down.",
}


class BrokerError(Exception):
    """A connection has ended, or could not be made."""

    def __init__(self, cause: str, remedy: str = "", *, denied: bool = False) -> None:
        super().__init__(f"{cause.rstrip('.')}. {remedy}".strip())
        self.cause = cause
        self.remedy = remedy
        self.denied = denied
        """The login was refused, or lacks a right."""

    @property
    def is_taken(self) -> bool:
        """RabbitMQ has given the queue to an exclusive consumer."""
        return _EXCLUSIVE_USE in self.cause


class IntakeError(BrokerError):
    """This process cannot read what the broker sent, and a retry would fail in the same way."""


def complaint(summary: str, body: bytes, passcode: str | None) -> BrokerError:
    """The error for an ERROR frame. Keeps only the body's first line, since ActiveMQ sends a stack trace."""
    first_line = body.strip().partition(b"\n")[0].decode(errors="replace")
    words = first_line if summary in first_line else f"{summary}: {first_line}".removesuffix(": ")
    denied = _REFUSED_CREDENTIAL.search(words) is not None
    remedy = next((remedy for sign, remedy in _REMEDIES.items() if sign in words), "")
    shown = words.replace(passcode, "***") if passcode else words
    return BrokerError(f"the broker said: {shown[:300]}", remedy, denied=denied)


def network_failure(error: OSError) -> BrokerError:
    if isinstance(error, ssl.SSLCertVerificationError):
        remedy = "Set source.tls.ca_file to its CA, and use a host name that its certificate has."
        return BrokerError(f"its certificate was not accepted: {error.verify_message}", remedy)
    if isinstance(error, ssl.SSLError):
        remedy = "Check that this is its TLS port, and whether it wants source.tls.cert_file."
        return BrokerError(f"TLS failed: {error.reason or error}", remedy)
    return BrokerError(
        error.strerror or str(error) or "the connection was reset", "Is the broker up, at that address?"
    )


def denial(address: Address, error: BrokerError) -> str:
    return f"The login at {address} was refused ({error.cause})"


def denial_remedy(settings: StompSettings) -> str:
    passcode = settings.secret_setting("passcode")
    remedy = f"Check source.login, source.{passcode} and source.vhost, and the user's rights to the queue."
    # Always give this hint: a refusal does not name the broker, and giving it only for a backslash would leak
    # part of the passcode.
    return f"{remedy} On Artemis, a login or passcode cannot have a backslash."
