"""The stages of `doorstep check` for the shared database. They change nothing there."""

from contextlib import closing

from connectors.contract import Sharing, Stage, Verdict
from connectors.runtime.cluster import schema
from connectors.runtime.cluster.database import Connection, Database, fetch
from connectors.runtime.cluster.replica import Replica
from connectors.runtime.cluster.storage import COMMAND_DEADLINE
from connectors.runtime.cluster.work import agreed_settings, differences, disagreement, sharing_of
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.settings import Settings
from connectors.runtime.state import StateDirectory

_SHARING = {
    Sharing.ONE_AT_A_TIME: "one replica works, and the others stand by",
    Sharing.BY_KEY: "all replicas work, each on its share of the files",
    Sharing.BY_SOURCE: "all replicas work, and the broker shares out the messages",
}
_MAY_CREATE = """
    SELECT coalesce(
        (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1),
        has_database_privilege(current_database(), 'CREATE')
    )
"""


def cluster_stages(settings: Settings) -> list[Stage]:
    """Raises `ExitError` for what would make a start exit 78."""
    Replica.require_no_local_state(StateDirectory(settings.state_path))
    with closing(Database(settings.cluster, settings.name, COMMAND_DEADLINE)) as db:
        try:
            return db.run(lambda connection: _stages(connection, db.schema, settings))
        except ExitError as error:
            if error.code is ExitCode.CONFIG:
                raise
            if error.code is ExitCode.CREDENTIAL:
                return [Stage("login", Verdict.DENIED, str(error))]
            return [Stage("reachable", Verdict.FAILED, str(error))]


def _stages(connection: Connection, name: str, settings: Settings) -> list[Stage]:
    parts = schema.parts_for(settings.source.type)
    found = schema.versions(connection, name, parts)
    if not (found or fetch(connection, _MAY_CREATE, name)[0][0]):
        remedy = "Run GRANT CREATE ON DATABASE … TO …, or create that schema with this user as its owner."
        raise ExitError(ExitCode.CONFIG, f"The database user may not create the schema {name}. {remedy}")
    query = "SELECT label, config FROM replicas WHERE expires_at > now()"
    running = fetch(connection, query) if found else []
    for label, theirs in running:
        if keys := differences(agreed_settings(settings), theirs):
            raise disagreement(settings, label, keys)
    to_do = "" if schema.is_current(found, parts) else f", which a start {'upgrades' if found else 'creates'}"
    return [
        Stage("login", Verdict.PASSED, f"PostgreSQL {connection.info.server_version // 10000}"),
        Stage("schema", Verdict.PASSED, name + to_do),
        Stage("replicas", Verdict.PASSED, f"{len(running)} running; {_SHARING[sharing_of(settings)]}"),
    ]
