"""Why a run failed, in fixed words for the journal, since an error's own text may quote a message."""

import re
from pathlib import Path

from connectors.contract import CredentialError, SettingError, UnavailableError
from connectors.runtime.errors import ExitCode, ExitError, explained_errors
from gateway_client.config import ConfigError

_DOOR_DENIED = re.compile(r"The credential for \S+ was refused \((?P<status>\d{3}\b)?")
"""Matches the start of the text that `Door.explain_stop` returns."""


class LeftOverError(ExitError):
    """A run with `--once` has ended without delivering everything."""

    def __init__(self, cause: str, explanation: str) -> None:
        super().__init__(ExitCode.TRY_LATER, explanation)
        self.cause = cause


def ending_of(error: Exception, state_dir: Path) -> dict[str, object]:
    """The fields of `stopped`: the exit code that this error brings, and its cause."""
    try:
        with explained_errors(None):
            raise error
    except ExitError as explained:
        code, text = explained.code, str(explained)
    except Exception:
        return {"exit_code": int(ExitCode.NOT_DONE), "cause": f"an unexpected {type(error).__name__}"}
    if denied := _DOOR_DENIED.match(text):
        status = {"status": int(denied["status"])} if denied["status"] else {}
        return {"exit_code": int(code), "cause": "the door refused the credential", **status}
    return {"exit_code": int(code), "cause": _cause(error, code, text, state_dir)}


def _cause(error: Exception, code: ExitCode, text: str, state_dir: Path) -> str:
    match error:
        case LeftOverError():
            return error.cause
        case CredentialError():
            return "the source refused the login or credential"
        case SettingError() if error.key:
            return f"the setting {error.key} cannot be used"
        case SettingError() | ConfigError():
            return "its config cannot be used"
        case UnavailableError():
            return "its source or sink was unavailable at the start"
    if str(state_dir) in text:
        return "its state is damaged" if "is damaged" in text else "its state cannot be read or written"
    return "its config cannot be used" if code is ExitCode.CONFIG else "it could not go on"
