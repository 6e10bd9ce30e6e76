"""`doorstep check` for the sql source."""

from connectors.contract import CredentialError, Query, Stage, Verdict, described
from connectors.sources.sql._errors import QueryError
from connectors.sources.sql._session import Session


def probe(session: Session) -> list[Stage]:
    stages = _database(session) if session.settings.database else []
    if any(stage.verdict is not Verdict.PASSED for stage in stages):
        return [*stages, Stage("query", Verdict.SKIPPED)]
    stages += [_query(session, name) for name in session.settings.tables]
    if session.settings.database and session.settings.database.type == "postgres":
        stages += _precision(session)
    return stages


def _database(session: Session) -> list[Stage]:
    try:
        session.load_extension()
    except QueryError as error:
        return [Stage("extension", Verdict.FAILED, str(error))]
    loaded, reached = Stage("extension", Verdict.PASSED), Stage("reachable", Verdict.PASSED)
    try:
        session.attach()
    except CredentialError as error:
        return [loaded, reached, Stage("credential", Verdict.DENIED, str(error))]
    except Exception as error:
        return [loaded, Stage("reachable", Verdict.FAILED, described(error))]
    return [loaded, reached, Stage("credential", Verdict.PASSED, "attached read-only")]


def _query(session: Session, name: str) -> Stage:
    try:
        table = session.table(name)
        assert isinstance(table.rows, Query)
        columns = session.columns(table.rows.sql)
    except Exception as error:
        remedy = f"The query is source.tables.{name}; `doorstep catalog` lists what it can read."
        return Stage("query", Verdict.FAILED, f"{name}: {described(session.explained(error))}", remedy)
    declared = {column.name.lower(): column.type for column in table.columns}
    shown = ", ".join(f"{column} {declared.pop(column.lower(), kind)}" for column, kind in columns)
    if declared:
        detail = f"{name}: it has no column {next(iter(declared))}, only {shown}"
        return Stage("query", Verdict.FAILED, detail, f"Correct source.tables.{name}.columns.")
    return Stage("query", Verdict.PASSED, f"{name}: {shown}")


def _precision(session: Session) -> list[Stage]:
    rounded = [".".join(column) for column in session.rounded_columns() if session.settings.names(column[1])]
    detail = f"a numeric without a precision, or with one over 38, is read as a DOUBLE: {', '.join(rounded)}"
    remedy = "To keep every digit, cast it on the server: postgres_query('db', 'SELECT x::numeric(38, 9) …')."
    return [Stage("precision", Verdict.WARNING, detail, remedy)] if rounded else []
