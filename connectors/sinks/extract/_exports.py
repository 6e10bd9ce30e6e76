"""From a `Table` that a source describes to its one parquet file."""

from collections.abc import Sequence
from dataclasses import replace

import duckdb

from connectors.contract import (
    ArrowStream,
    Column,
    CsvFiles,
    ParquetFiles,
    PermanentError,
    Query,
    RemoteCall,
    RemoteTable,
    Table,
    sql_identifier,
    sql_text,
)
from connectors.extracts.casts import cast, storable
from connectors.sinks.extract._catalog import Entry
from connectors.sinks.extract._engine import Engine, Staged, file_list, parquet
from connectors.sinks.extract._folder import Change, Folder
from connectors.sinks.extract._text_columns import as_text, converted

LONGEST_LINE = 16 * 1024 * 1024


def stage_table(table: Table, name: str, folder: Folder, engine: Engine, *, complex_as_text: bool) -> Change:
    declared = [Column(column.name, _spelt(engine, column)) for column in table.columns]
    if len({column.name.lower() for column in declared}) < len(declared):
        raise PermanentError("two of its columns have one name, or names that differ only in case")
    entry = Entry(
        name=name, columns=(), description=table.description, query_mode=table.query_mode, exported=True
    )
    if isinstance(table.rows, RemoteTable | RemoteCall):
        return Change(replace(entry, columns=tuple(declared), query_mode="remote", remote=table.rows))
    former = folder.entries.get(name)
    if table.merge_by and not (former and former.parts):
        raise PermanentError("the extract has no earlier rows to merge the changes into")
    rows = _readable(table.rows, declared, engine)
    query = f"SELECT {_typed(engine.columns(rows), declared)} FROM {rows}"
    if complex_as_text:
        columns = engine.columns(f"({query})")
        query = f"SELECT {converted(columns, as_text(columns))} FROM ({query})"
    staged = engine.write(query)
    entry = replace(entry, columns=engine.columns(parquet([staged.path])))
    if table.merge_by and former:
        if former.columns != entry.columns:
            raise PermanentError("its columns have changed, so the changes cannot be merged")
        if not staged.rows:
            return Change(replace(entry, parts=former.parts))
        staged = _merged(folder.rows(name), staged, table.merge_by, engine)
    return Change(entry, {f"{name}.parquet": staged})


def _spelt(engine: Engine, column: Column) -> str:
    """The column's type as DuckDB spells it, so that nothing but a type can get into the SQL."""
    try:
        return storable(str(engine.db.sqltype(column.type)))
    except duckdb.Error:
        raise PermanentError(f"the column {column.name} has the unknown type {column.type!r}") from None


def _readable(
    rows: CsvFiles | ParquetFiles | Query | ArrowStream, columns: Sequence[Column], engine: Engine
) -> str:
    match rows:
        case CsvFiles(paths) | ParquetFiles(paths) if not paths:
            return (
                f"(SELECT {', '.join(f'NULL::VARCHAR AS {sql_identifier(c.name)}' for c in columns)} LIMIT 0)"
            )
        case CsvFiles(paths):
            types = ", ".join(f"{sql_text(column.name)}: 'VARCHAR'" for column in columns)
            return (
                f"read_csv({file_list(paths)}, columns = {{{types}}}, auto_detect = false, header = false, "
                "delim = ',', quote = '\"', escape = '\"', allow_quoted_nulls = false, "
                "hive_partitioning = false, "
                f"max_line_size = {LONGEST_LINE}, buffer_size = {2 * LONGEST_LINE})"
            )
        case ParquetFiles(paths):
            return f"read_parquet({file_list(paths)}, hive_partitioning = false)"
        case Query(sql, prepare):
            prepare(engine.db)
            if [s.type for s in engine.db.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
                raise PermanentError("its SQL is not one SELECT; write exactly one")
            engine.run(f"CREATE TEMP VIEW _incoming AS {sql}")
        case ArrowStream(open):
            engine.db.register("_incoming", open())
    return "_incoming"


def _typed(found: Sequence[Column], declared: Sequence[Column]) -> str:
    by_name = {column.name.lower(): column for column in found}
    wanted = {column.name.lower(): column for column in declared}
    if missing := [column.name for key, column in wanted.items() if key not in by_name]:
        raise PermanentError(f"its rows have no column {missing[0]}, only {', '.join(c.name for c in found)}")
    selected = []
    for key in wanted if len(wanted) == len(by_name) else by_name:
        column = wanted.get(key) or by_name[key]._replace(type=storable(by_name[key].type))
        selected.append(f"{cast(by_name[key], column)} AS {sql_identifier(column.name)}")
    return ", ".join(selected)


def _merged(earlier: str, changes: Staged, key: Sequence[str], engine: Engine) -> Staged:
    names, newer = list(map(sql_identifier, key)), parquet([changes.path])
    if engine.run(f"SELECT 1 FROM {newer} GROUP BY {', '.join(names)} HAVING count(*) > 1 LIMIT 1"):
        raise PermanentError(f"two changed rows have the same {', '.join(key)}")
    same = " AND ".join(f"earlier.{name} IS NOT DISTINCT FROM newer.{name}" for name in names)
    return engine.write(
        f"SELECT * FROM {earlier} earlier ANTI JOIN {newer} newer ON {same} UNION ALL SELECT * FROM {newer}"
    )
