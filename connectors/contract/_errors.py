"""How a source says that something failed, and what follows from it."""

import sqlite3
from enum import Enum, auto


class ErrorClass(Enum):
    TRANSIENT = auto()
    """Try again. Unknown errors get this class too, since a retry loses nothing."""
    PERMANENT = auto()
    """The item can never be fetched: park it."""
    CREDENTIAL = auto()
    """Stop, with exit code 77."""


class CredentialError(Exception):
    """A credential was refused. The text names its setting and the remedy."""


class PermanentError(Exception):
    """No retry will help this item."""


class TooLargeError(Exception):
    """The item is over the sink's ceiling, so the source did not load it."""


class UnavailableError(Exception):
    """The start failed for a temporary reason, so the exit code is 75. The text has the remedy."""


class UnsupportedError(Exception):
    """An operator asked for something that this source cannot do."""


def classify(error: Exception) -> ErrorClass:
    if isinstance(error, CredentialError):
        return ErrorClass.CREDENTIAL
    return ErrorClass.PERMANENT if isinstance(error, PermanentError) else ErrorClass.TRANSIENT


def described(error: Exception) -> str:
    """An error's text for the operator. Only errors other than Doorstep's and the OS's show their type."""
    if isinstance(error, MemoryError):
        return "out of memory; raise the process's limit (ulimit -v, LimitAS=), or lower delivery.in_flight"
    if isinstance(error, RuntimeError) and "can't start new thread" in str(error):
        return "no thread could be started; raise the process's limits on memory and tasks (ulimit -v, -u)"
    if isinstance(error, sqlite3.Error):
        return f"cannot write in the state directory ({error}); free space there, or mend its disk"
    if isinstance(error, OSError) or type(error).__module__.startswith(("connectors.", "gateway_client.")):
        return str(error) or type(error).__name__
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
