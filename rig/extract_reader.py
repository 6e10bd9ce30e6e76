"""A program that attaches an extract again and again and reads every view, until its input ends.

It imports only DuckDB, so it can run on another version. It prints what it saw as JSON.
"""

import json
import select
import sys

import duckdb


def read(path: str) -> dict[str, int]:
    with duckdb.connect() as db:
        db.execute("ATTACH '{}' AS extract (READ_ONLY); USE extract".format(path.replace("'", "''")))
        tables = dict(db.execute("SELECT table_name, rows FROM _meta").fetchall())
        for table, rows in tables.items():
            [(count, *_)] = db.execute(f'SELECT count(*), max(hash(COLUMNS(*))) FROM "{table}"').fetchall()
            if count != rows:
                raise ValueError(f"{table} has {count} rows, but _meta says {rows}")
    return tables


def main(path: str) -> None:
    readings, failures = [], []
    while not select.select([sys.stdin], [], [], 0.02)[0]:
        try:
            readings.append(read(path))
        except (duckdb.Error, ValueError) as error:
            failures.append(str(error))
    json.dump({"version": duckdb.__version__, "readings": readings, "failures": failures}, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
