"""JSON files. DuckDB finds their structure; strings and long numbers are kept from its guesses."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal

from connectors.contract import sql_identifier
from connectors.sources.sql._copies import LONGEST_LINE
from connectors.sources.sql._errors import QueryError
from connectors.sources.sql._reading import Reading
from connectors.sources.sql._text import struct
from connectors.sources.sql._types import Spelling, typed

_NO_DATE = "'\x01%Y'"
"""A format that no value has."""
_THOROUGH = {
    "union_by_name": "true",
    "sample_size": "-1",
    "dateformat": _NO_DATE,
    "timestampformat": _NO_DATE,
}
_GUESSED = re.compile(r'("(?:[^"]|"")*")|\b(?:UUID|TIME|DATE|TIMESTAMP)\b(?: WITH TIME ZONE)?(?=$|[,)\[])')
_UP_TO_A_LONG_NUMBER = re.compile(
    r'(?:[^"\d-]++|"(?:[^"\\]++|\\.)*+"|[-+.\deE]{1,15}+(?=[^-+.\deE]))*+([-+.\deE]++(?=.))?', re.DOTALL
)
_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d{1,9})?")
_EXACT_IN_A_DOUBLE = 2**53


def read_json(reading: Reading, reader: str) -> str:
    spelling = reading.take_all(Spelling)
    paths = reading.in_utf8(with_long_numbers_quoted)
    options = _THOROUGH | reading.options
    rows = reading.call(reader, paths, options)
    found = reading.columns(rows)
    wanted = {name: _GUESSED.sub(lambda match: match[1] or "VARCHAR", type) for name, type in found.items()}
    wanted |= dict.fromkeys(_better_as_text(reading, rows, found), "VARCHAR")
    if wanted != found:
        as_text = reading.call(reader, paths, options | {"columns": struct(wanted), "union_by_name": "false"})
        if _counts(reading, as_text, found) != _counts(reading, rows, found):
            raise QueryError("some keys are empty, or differ only in case. Name the keys: columns = {…}")
        rows = as_text
    strings = [name for name, type in wanted.items() if type == "VARCHAR"]
    return reading.with_paths(rows, paths, typed(reading.db, rows, strings, spelling, only_times=True))


def with_long_numbers_quoted(pieces: Iterable[str]) -> Iterator[str]:
    """A number that neither a BIGINT nor a DOUBLE can hold becomes a string."""
    rest = ""
    for piece in pieces:
        text, at = rest + piece, 0
        while (match := _UP_TO_A_LONG_NUMBER.match(text, at)) and (number := match[1]):
            yield text[at : match.start(1)] + (number if _is_kept(number) else f'"{number}"')
            at = match.end()
        # A string or a number may go on in the next piece.
        end = match.end() if match and len(text) - match.end() <= LONGEST_LINE else len(text)
        yield text[at:end]
        rest = text[end:]
    yield rest


def _is_kept(number: str) -> bool:
    if not (match := _NUMBER.fullmatch(number)):
        return True  # DuckDB reports it.
    exact = Decimal(number)
    return Decimal(repr(float(exact))) == exact if any(match.groups()) else -(2**63) <= exact < 2**63


def _better_as_text(reading: Reading, rows: str, columns: dict[str, str]) -> list[str]:
    """The columns that mix strings with numbers, or fractions with integers that a DOUBLE would round."""
    tests = {
        "DOUBLE": f"max(abs({{}})) >= {_EXACT_IN_A_DOUBLE}",
        "JSON": "bool_and(json_type({}) NOT IN ('OBJECT', 'ARRAY')) IS NOT false",
    }
    asked = {
        name: tests[type].format(sql_identifier(name)) for name, type in columns.items() if type in tests
    }
    if not asked:
        return []
    [answers] = reading.db.execute(f"SELECT {', '.join(asked.values())} FROM {rows}").fetchall()
    return [name for name, answer in zip(asked, answers, strict=True) if answer]


def _counts(reading: Reading, rows: str, columns: Iterable[str]) -> object:
    counts = ", ".join(f"count({sql_identifier(name)})" for name in columns)
    return reading.db.execute(f"SELECT {counts} FROM {rows}").fetchall()
