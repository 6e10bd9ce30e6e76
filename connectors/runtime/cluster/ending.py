"""When several replicas exit for the same cause, only the first sends the notice."""

from collections.abc import Callable
from contextlib import closing, suppress

from connectors.runtime.cluster.database import Database
from connectors.runtime.errors import ExitError
from connectors.runtime.settings import Location

_DEADLINE = 3.0
_TAKE_TURN = """
    INSERT INTO documents VALUES ($1, '') ON CONFLICT (name) DO UPDATE SET at = now()
    WHERE documents.at < now() - interval '10 minutes' RETURNING name
"""


def tell_once(location: Location, key: str, send: Callable[[], dict[str, bool]]) -> dict[str, bool] | None:
    """None if another replica has just sent this notice. If the database is down, it is sent anyway."""
    with closing(Database(location.cluster, location.name, _DEADLINE)) as db:
        with suppress(ExitError):
            if not db.rows(_TAKE_TURN, key):
                return None
        if not any((outcomes := send()).values()):
            with suppress(ExitError):
                db.rows("DELETE FROM documents WHERE name = $1", key)
        return outcomes
