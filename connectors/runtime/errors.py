"""The ways in which a connector's process ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path

from connectors.contract import CredentialError, SettingError, UnavailableError, UnsupportedError
from gateway_client.config import ConfigError


class ExitCode(IntEnum):
    OK = 0
    NOT_DONE = 1
    TRY_LATER = 75
    CREDENTIAL = 77
    CONFIG = 78


class ExitError(Exception):
    """Ends the process with an exit code. The text gives the cause and the remedy."""

    def __init__(self, code: ExitCode, *lines: str) -> None:
        super().__init__("\n".join(lines))
        self.lines = lines
        self.code = code


class DamagedError(ExitError):
    """One stored message is damaged. The others, and the rest of the state, can still be used."""

    def __init__(self, text: str) -> None:
        super().__init__(ExitCode.NOT_DONE, text)


class AbandonedError(ExitError):
    """Nothing can be settled any more, so requests in flight are not waited for."""


class DiskFullError(ExitError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(
            ExitCode.TRY_LATER,
            f"Cannot write {path} ({cause}): its disk is full or failing. Free some space there.",
        )


def not_done(why: str) -> ExitError:
    return ExitError(ExitCode.NOT_DONE, why)


@contextmanager
def explained_errors(config: Path | None) -> Iterator[None]:
    """Turns each expected kind of error into an `ExitError` with its exit code."""
    try:
        yield
    except SettingError as error:
        raise ExitError(ExitCode.CONFIG, error.at(config or "environment")) from None
    except ConfigError as error:
        raise ExitError(ExitCode.CONFIG, *str(error).splitlines()) from None
    except UnavailableError as error:
        raise ExitError(ExitCode.TRY_LATER, str(error)) from None
    except UnsupportedError as error:
        raise ExitError(ExitCode.NOT_DONE, str(error)) from None
    except CredentialError as error:
        raise ExitError(ExitCode.CREDENTIAL, str(error)) from None
