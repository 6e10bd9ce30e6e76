"""JSON files. DuckDB infers their structure, but may not retype strings or round long numbers."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal

from connectors.contract import sql_identifier, sql_text
from connectors.sources.sql._copies import LONGEST_LINE
from connectors.sources.sql._errors import QueryError
from connectors.sources.sql._reading import Reading
from connectors.sources.sql._text import struct
from connectors.sources.sql._types import Spelling, typed

_NO_DATE = "'\x01%Y'"
"""A date format that matches no value, which turns date detection off."""
_THOROUGH = {
    "union_by_name": "true",
    "sample_size": "-1",
    "dateformat": _NO_DATE,
    "timestampformat": _NO_DATE,
}
_GUESSED = {"UUID", "TIME", "DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"}
_NAME_OR_TYPE = re.compile(r'"(?:[^"]|"")*"|\b[A-Z]+(?: WITH TIME ZONE)?(?=$|[,)\[])')
_UP_TO_A_LONG_NUMBER = re.compile(
    r'(?:[^"\d-]++|"(?:[^"\\]++|\\.)*+"|[-+.\deE]{1,15}+(?=[^-+.\deE]))*+([-+.\deE]++(?=.))?', re.DOTALL
)
_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d{1,9})?")
_BEYOND_EXACT = r"(^|[^.\d])\d{16}\.0|\de\+(1[6-9]|[2-9]\d|\d{3})"
"""How DuckDB prints a DOUBLE so large that it may be a rounded integer."""


def read_json(reading: Reading, reader: str) -> str:
    spelling = reading.take_all(Spelling)
    if "types" in reading.options:
        raise QueryError("read_json takes no types. Name them in the table's own columns = {…}")
    paths = reading.in_utf8(with_long_numbers_quoted)
    options = _THOROUGH | reading.options
    rows = reading.call(reader, paths, options)
    if (found := reading.columns(rows)).keys() == {"json"} and found["json"].startswith("MAP("):
        # DuckDB takes records with many keys, or rare ones, for a single map.
        options = {"map_inference_threshold": "-1", "field_appearance_threshold": "0"} | options
        found = reading.columns(rows := reading.call(reader, paths, options))
    doubtful = _doubtful(reading, rows, found)
    wanted = {name: _as_text(type, _GUESSED | doubtful.get(name, set())) for name, type in found.items()}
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
        return True  # Invalid: DuckDB will report it.
    exact = Decimal(number)
    return Decimal(repr(float(exact))) == exact if any(match.groups()) else -(2**63) <= exact < 2**63


def _as_text(type: str, leaves: set[str]) -> str:
    return _NAME_OR_TYPE.sub(lambda match: "VARCHAR" if match[0] in leaves else match[0], type)


def _doubtful(reading: Reading, rows: str, columns: dict[str, str]) -> dict[str, set[str]]:
    """By column, the types to read as text: JSON that only mixes scalars, or DOUBLE that rounds integers."""
    asked = {}
    for name, type in columns.items():
        column = sql_identifier(name)
        if type == "JSON":
            asked[name, type] = f"bool_and(json_type({column}) NOT IN ('OBJECT', 'ARRAY')) IS NOT false"
        elif "DOUBLE" in type:
            asked[name, "DOUBLE"] = f"bool_or(regexp_matches({column}::VARCHAR, {sql_text(_BEYOND_EXACT)}))"
    if not asked:
        return {}
    [answers] = reading.db.execute(f"SELECT {', '.join(asked.values())} FROM {rows}").fetchall()
    return {name: {type} for (name, type), answer in zip(asked, answers, strict=True) if answer}


def _counts(reading: Reading, rows: str, columns: Iterable[str]) -> object:
    counts = ", ".join(f"count({sql_identifier(name)})" for name in columns)
    return reading.db.execute(f"SELECT {counts} FROM {rows}").fetchall()
