"""Attaching the database, and what it means when that fails."""

import re

import duckdb

from connectors.contract import CredentialError, sql_text
from connectors.pull import TransientError
from connectors.sources.sql._errors import QueryError, brief
from connectors.sources.sql._extensions import load_extension
from connectors.sources.sql._settings import DatabaseSettings

ALIAS = "db"
_CONNECT_SECONDS = 10
# The extensions pass on the driver's message, but no error code.
_REFUSED = re.compile(
    r'authentication failed|no password supplied|pg_hba\.conf|role ".*" (does not exist|is not permitted)'
    r"|permission denied for database|Access denied for user"
)
_MISTAKEN = re.compile(
    r"does not exist|Unknown database|not a (valid DuckDB )?database|unable to open database file"
    r"|invalid (connection option|URI|\w+ value)|Unrecognized configuration"
)


class Database:
    """Reads the connection string once, so that the one in use is the one that is masked."""

    def __init__(self, settings: DatabaseSettings) -> None:
        self._settings = settings
        server = settings.server
        self.secrets = server.spellings if server else []
        self._address = server.text if server else str(settings.path)
        if server and settings.type == "postgres":
            self._address = server.with_default("connect_timeout", _CONNECT_SECONDS)

    def load_extension(self, db: duckdb.DuckDBPyConnection) -> None:
        if self._settings.type != "duckdb":
            or_else = "set source.database.extension_file to a copy that was built for this version"
            load_extension(db, self._settings.type, self._settings.extension_file, or_else=or_else)

    def attach(self, db: duckdb.DuckDBPyConnection) -> None:
        self.load_extension(db)
        try:
            db.execute(f"ATTACH {sql_text(self._address)} AS {ALIAS} (TYPE {self._settings.type}, READ_ONLY)")
            db.execute(f"USE {ALIAS}")
        except duckdb.Error as error:
            raise self._explained(error) from None

    def _explained(self, error: duckdb.Error) -> Exception:
        key = "path" if self._settings.path else self._settings.secret_setting("connection")
        setting, cause = f"source.database.{key}", brief(error, self.secrets)
        if _REFUSED.search(str(error)):
            return CredentialError(f"the database refused the login ({cause}). Correct {setting}.")
        if _MISTAKEN.search(str(error)):
            return QueryError(f"the database cannot be opened ({cause}). Correct {setting}")
        return TransientError(f"the database is out of reach ({cause}). If that lasts, check {setting}")
