"""Whether a config and a state directory belong to the state that is in the database."""

import json
from contextlib import suppress

from connectors.contract import Sharing
from connectors.runtime.cluster.database import WRITE_DOCUMENT, Connection, fetch
from connectors.runtime.cluster.work import agreed_settings, differences, sharing_of
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.settings import Settings
from connectors.runtime.state import StateDirectory

MOVED_AWAY = "moved away"
"""The document that `doorstep state migrate --to-local` leaves, with the name of its machine."""
FORMER_ID = "former id"
"""The document with the state's id from before `--to-local`, which other machines still remember."""
_LAST_CONFIG = "last config"
_NOTE = "state "
"""How the file `shared` begins when it names the state that its machine has joined."""


def require_own_state(connection: Connection, settings: Settings, schema: str, group: str) -> None:
    """Raises `ExitError` if joining would lose sight of a ledger or of stored messages, or mix them up."""
    if machine := _document(connection, MOVED_AWAY):
        raise ExitError(
            ExitCode.CONFIG,
            f"This connector's state has been moved to a directory on {machine}. Bring it back with "
            f"`doorstep state migrate` there, or drop the schema {schema} to begin with none.",
        )
    state = StateDirectory(settings.state_path)
    if _joined_before(state) not in ("", group, _document(connection, FORMER_ID)):
        raise ExitError(
            ExitCode.CONFIG,
            f"The schema {schema} does not hold the state that this machine last used, so kept files would "
            "be sent again, and parked messages left behind. Put back the former name or cluster.url_file. "
            f"To go on without that state, remove {state.shared}.",
        )
    require_same_connector(connection, settings)
    if sharing_of(settings) is not Sharing.ONE_AT_A_TIME:
        _require_empty_buffers(connection, settings)


def require_same_connector(connection: Connection, settings: Settings) -> None:
    """A config with another source and other sinks is another connector, which only has the same name."""
    if not (last := _document(connection, _LAST_CONFIG)):
        return
    keys = differences(agreed_settings(settings), json.loads(last))
    tables = {key.partition(".")[0] for key in keys} - {"delivery", "parts"}
    in_use = "SELECT 1 WHERE EXISTS (SELECT FROM records) OR EXISTS (SELECT FROM replicas)"
    if "source" in tables and len(tables) > 1 and fetch(connection, in_use):
        raise ExitError(
            ExitCode.CONFIG,
            f"Another connector is named {settings.name}, with another source and another sink. Give this "
            "one another name. If it is the same connector, stop it and empty its parked list with the "
            "former config first.",
        )


def note_config(connection: Connection, agreed: dict[str, str]) -> None:
    fetch(connection, WRITE_DOCUMENT, _LAST_CONFIG, json.dumps(agreed).encode())


def note_joined(state: StateDirectory, group: str) -> None:
    """Leaves alone the note of an unfinished `doorstep state migrate`."""
    with suppress(OSError):
        note = state.shared.read_text(errors="replace") if state.shared.exists() else ""
        if not note or (note.startswith(_NOTE) and note != _NOTE + group):
            state.shared.write_text(_NOTE + group)


def _joined_before(state: StateDirectory) -> str:
    with suppress(OSError):
        if (note := state.shared.read_text(errors="replace")).startswith(_NOTE):
            return note.removeprefix(_NOTE)
    return ""


def _require_empty_buffers(connection: Connection, settings: Settings) -> None:
    """Several replicas would each drain a buffer that is left over, and repeat its messages."""
    query = "SELECT buffer, count(*) FROM records WHERE buffer = ANY($1) GROUP BY buffer"
    for sink, count in fetch(connection, query, [sink.name for sink in settings.all_sinks]):
        raise ExitError(
            ExitCode.CONFIG,
            f"{count} messages wait in the buffer of {sink}, which only one replica at a time can send. Put "
            "that sink's `buffer` back until they are delivered.",
        )


def _document(connection: Connection, name: str) -> str:
    rows = fetch(connection, "SELECT content FROM documents WHERE name = $1", name)
    return bytes(rows[0][0]).decode() if rows else ""
