"""Infers column types. A column gets a type only if every value is that type's plain, lossless spelling."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import duckdb

from connectors.contract import Column, sql_identifier, sql_text
from connectors.extracts.casts import cast_text

_DECIMAL = r"-?(0|[1-9]\d*)(\.\d+)?"
_SHORTEST_DECIMAL = r"-?(0|[1-9]\d*)(\.0|\.\d*[1-9])?"
_PERHAPS_THOUSANDS = r"-?\d+|-?[1-9]\d{0,2}\.\d{3}"
_DAY = r"\d{4}-\d\d-\d\d"
_SECONDS = r":\d\d(\.\d{1,6})?"
_MINUTE = r"([01]\d|2[0-3]):\d\d"
_EXACT_DIGITS = 15
"""A DOUBLE keeps any number with this many digits exactly."""
_ROWS_SAMPLED = 1000


@dataclass(frozen=True)
class Spelling:
    """A query's options for how values are spelt, named as in `read_csv`."""

    dateformat: str = ""
    timestampformat: str = ""
    decimal_separator: str = ""
    thousands: str = ""
    is_comma_separated: bool = False
    """If commas separate the fields, a dot is not a thousands separator."""

    def number(self, text: str) -> str:
        """SQL that normalises a number: a dot for the decimal point, and no thousands separators."""
        if mark := self.thousands:
            is_grouped = _is(text, rf"-?\d{{1,3}}(\Q{mark}\E\d{{3}})+([^\d]\d+)?")
            text = f"if({is_grouped}, replace({text}, {sql_text(mark)}, ''), {text})"
        return f"translate({text}, ',.', '.,')" if self.decimal_separator == "," else text

    def moment(self, text: str, type: str) -> str | None:
        """SQL that parses by the stated format, if any. Rejects years before 1000, as `%Y` accepts `26`."""
        if not (format := self.dateformat if type == "DATE" else self.timestampformat):
            return None
        parsed = f"try_strptime({text}, {sql_text(format)})"
        parsed = f"if(year({parsed}) >= 1000, {parsed}, NULL)"
        return f"if({parsed} = date({parsed}), date({parsed}), NULL)" if type == "DATE" else parsed


class _Candidate(NamedTuple):
    fits: str
    """SQL: whether one value fits the type."""
    type: str
    """SQL: an aggregate that gives the type's name, or NULL if the values taken together rule it out."""
    value: str
    """SQL: the value to cast to the type."""


def typed(
    db: duckdb.DuckDBPyConnection,
    rows: str,
    columns: Sequence[str],
    spelling: Spelling,
    *,
    only_times: bool = False,
) -> dict[str, str]:
    """A cast for each of these text columns that fits a type. A sample rules out most; all rows decide."""
    candidates = [
        (name, candidate)
        for name in columns
        for candidate in (_times if only_times else _all)(_trimmed(name), spelling)
    ]
    tests = [f"bool_and(({c.fits}) IS true) FILTER ({_trimmed(name)} IS NOT NULL)" for name, c in candidates]
    sampled = _aggregates(db, tests, f"(FROM {rows} LIMIT {_ROWS_SAMPLED})")
    left = [
        (pair, test) for pair, test, fits in zip(candidates, tests, sampled, strict=True) if fits is not False
    ]
    types = _aggregates(
        db, [f"CASE WHEN {test} THEN {candidate.type} END" for (_, candidate), test in left], rows
    )
    chosen: dict[str, str] = {}
    for ((name, candidate), _), type in zip(left, types, strict=True):
        if type:
            chosen.setdefault(name, f"CAST({candidate.value} AS {type})")
    return chosen


def declared(column: Column, spelling: Spelling) -> str:
    """SQL for a text column whose type the query names. A value that does not fit fails the table."""
    if column.type == "VARCHAR":
        return sql_identifier(column.name)
    text = _trimmed(column.name)
    if column.type.startswith(("DATE", "TIMESTAMP")) and (moment := spelling.moment(text, column.type)):
        text = f"coalesce(CAST({moment} AS VARCHAR), {text})"
    elif column.type.startswith(("DECIMAL", "DOUBLE", "FLOAT")) or "INT" in column.type:
        text = spelling.number(text)
    return cast_text(text, column)


def _aggregates(db: duckdb.DuckDBPyConnection, aggregates: Sequence[str], rows: str) -> Sequence[object]:
    return db.execute(f"SELECT {', '.join(aggregates)} FROM {rows}").fetchall()[0] if aggregates else ()


def _is(text: str, pattern: str) -> str:
    """Avoids `~`, which matches the whole text in DuckDB 1, but any part of it in DuckDB 2."""
    return f"regexp_full_match({text}, {sql_text(pattern)})"


def _trimmed(name: str) -> str:
    return f"nullif(trim({sql_identifier(name)}), '')"


def _all(text: str, spelling: Spelling) -> Iterator[_Candidate]:
    yield from _times(text, spelling)
    yield _Candidate(f"lower({text}) IN ('true', 'false')", "'BOOLEAN'", text)
    yield from _numbers(spelling.number(text), spelling)


def _spelt(text: str, type: str, pattern: str) -> _Candidate:
    return _Candidate(f"{_is(text, pattern)} AND TRY_CAST({text} AS {type}) IS NOT NULL", f"'{type}'", text)


def _times(text: str, spelling: Spelling) -> Iterator[_Candidate]:
    """A TIMESTAMPTZ does not keep its offset, so only UTC fits it."""
    for type in ("DATE", "TIMESTAMP"):
        if moment := spelling.moment(text, type):
            yield _Candidate(f"{moment} IS NOT NULL", f"typeof(any_value({moment}))", moment)
    yield _spelt(text, "DATE", _DAY)
    yield _spelt(text, "TIMESTAMP", f"{_DAY}[ T]{_MINUTE}({_SECONDS})?")
    yield _spelt(text, "TIMESTAMPTZ", rf"{_DAY}[ T]{_MINUTE}{_SECONDS}(Z|\+00(:?00)?)")
    yield _spelt(text, "TIME", _MINUTE + _SECONDS)


def _numbers(text: str, spelling: Spelling) -> Iterator[_Candidate]:
    """`9.90` keeps its last zero only as a DECIMAL, and `1.200` may well mean 1200."""
    is_stated = bool(spelling.decimal_separator)
    places = f"strlen(regexp_extract({text}, '\\.(\\d+)', 1))"
    digits = f"strlen(ltrim(replace({text}, '.', ''), '-0'))"
    is_decimal = _is(text, _DECIMAL)
    is_clear = "true" if is_stated else f"bool_or(NOT {_is(text, _PERHAPS_THOUSANDS)})"

    yield _spelt(text, "BIGINT", r"0|-?[1-9]\d*")
    is_short = f"{_is(text, _SHORTEST_DECIMAL)} AND {digits} <= {_EXACT_DIGITS}"
    is_printed = f"{_is(text, '-?[0-9].*')} AND CAST(TRY_CAST({text} AS DOUBLE) AS VARCHAR) = {text}"
    has_fraction = f"bool_or(contains({text}, '.') OR contains({text}, 'e'))"
    double = f"if({has_fraction} AND ({spelling.is_comma_separated} OR {is_clear}), 'DOUBLE', NULL)"
    yield _Candidate(f"({is_short}) OR ({is_printed})", double, text)

    scale, size = f"max({places})", f"max(strlen({text}) - {places}) + max({places})"
    is_uniform = f"min({places}) FILTER ({places} > 0) = {scale}"
    name = f"format('DECIMAL({{}}, {{}})', if({size} <= 18, 18, 38), {scale})"
    yield _Candidate(is_decimal, f"if({is_uniform} AND {is_clear} AND {size} <= 38, {name}, NULL)", text)
    if is_stated:
        yield _Candidate(f"{is_decimal} AND {digits} <= {_EXACT_DIGITS}", "'DOUBLE'", text)
