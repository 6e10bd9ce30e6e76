"""What PostgreSQL's errors mean for a connector, in words that hold no part of the URL."""

import re

import psycopg

from connectors.contract import StorageError, printable
from connectors.runtime.errors import AbandonedError, ExitCode, ExitError

FENCED = "DS001"
"""The SQLSTATE with which the database refuses a write by a replica whose lease has ended."""

_DENIED = re.compile(r"authentication failed|no password|pg_hba\.conf|role .* (does not|is not permitted)")
_NO_DATABASE = re.compile(r"database .* does not exist|permission denied for database")
_BAD_OPTION = re.compile(r"invalid (\w+ value|port|integer)")
_QUOTED = re.compile(r""" ?(".*"|'.*')""")


class DatabaseError(ExitError, StorageError):
    """An outage of the database, which is waited out."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            ExitCode.TRY_LATER,
            f"The shared database is unavailable ({cause}). Check PostgreSQL, the way to it, and "
            "cluster.url_file. Nothing is taken or settled until it is back.",
        )


class LeaseLostError(AbandonedError, StorageError):
    def __init__(self) -> None:
        super().__init__(
            ExitCode.TRY_LATER,
            "This replica's lease has ended, so its work has passed to the others. It was frozen, or cut off "
            "from the database, for about as long as cluster.lease.",
        )


def of_connecting(error: psycopg.Error | UnicodeError) -> ExitError:
    text = str(error)
    if not isinstance(error, psycopg.OperationalError) or _BAD_OPTION.search(text):
        return ExitError(
            ExitCode.CONFIG,
            "cluster.url_file: PostgreSQL cannot read this URL. Write postgresql://USER:PASSWORD@HOST/DB, "
            "with signs such as @, / and % in the password percent-encoded.",
        )
    if _DENIED.search(text):
        return ExitError(
            ExitCode.CREDENTIAL,
            "The database refused the login. Correct it in cluster.url_file, or allow it in pg_hba.conf.",
        )
    if _NO_DATABASE.search(text):
        return ExitError(
            ExitCode.CONFIG,
            "cluster.url_file: that database does not exist, or is not open to this user. Create it.",
        )
    # libpq names the host and the user before the cause, and quotes whatever else it repeats of the URL.
    cause = _QUOTED.sub("", text.partition("\n")[0].rpartition(": ")[2])
    return DatabaseError(printable(cause.strip()) or "no connection")


def of_statement(error: psycopg.Error) -> ExitError:
    if error.sqlstate == FENCED:
        return LeaseLostError()
    if isinstance(error, psycopg.errors.InsufficientPrivilege):
        return ExitError(
            ExitCode.CONFIG,
            "The database user lacks a right. It needs CREATE on the database, and must own the connector's "
            "schema: use one user for all replicas, and run GRANT CREATE ON DATABASE … TO ….",
        )
    return DatabaseError(printable(error.diag.message_primary or "the connection was lost"))


def ends_connection(error: psycopg.Error) -> bool:
    """After a failover, a server that is now a standby refuses writes, and another must be found."""
    return isinstance(
        error, psycopg.OperationalError | psycopg.InterfaceError | psycopg.errors.ReadOnlySqlTransaction
    )
