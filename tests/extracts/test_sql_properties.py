"""Whatever a file holds, the sql source's readers give it back."""

import csv
import io
import json
from decimal import Decimal

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors.sources.sql._json import with_long_numbers_quoted
from connectors.sources.sql._records import Layout, Records
from connectors.sources.sql._types import Spelling, typed

quickly = settings(derandomize=True, deadline=None, max_examples=150)


@quickly
@given(
    rows=st.lists(st.lists(st.text('ab ,;\t"\r\n', max_size=5), min_size=3, max_size=3), max_size=6),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    before=st.sampled_from(["", "\n", " \r\n\n"]),
)
def test_records_come_back_under_any_delimiter(rows, delimiter, quoting, before):
    file = io.StringIO(newline="")
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([["x", "y", "z"], *rows])
    records = Records("a.csv", iter(io.StringIO(before + file.getvalue(), newline="")), Layout())
    assert (records.names, list(records)) == (["x", "y", "z"], [row for row in rows if "".join(row).strip()])


@pytest.mark.slow
@quickly
@given(
    st.lists(
        st.from_regex(r"[-+]?[0-9]{0,19}(\.[0-9]{0,19})?(e-?[0-9]{1,2})?", fullmatch=True),
        min_size=1,
        max_size=3,
    )
)
def test_a_number_that_gets_a_type_keeps_its_value_and_its_zeros(texts):
    db = duckdb.default_connection()
    db.execute("CREATE OR REPLACE TEMP TABLE t AS SELECT unnest(?::VARCHAR[]) AS v", [texts])
    value = typed(db, "t", ["v"], Spelling(is_comma_separated=True)).get("v", "v")
    for text, stored in db.execute(f"SELECT v, CAST({value} AS VARCHAR) FROM t WHERE v <> ''").fetchall():
        if stored != text:
            assert Decimal(stored) == Decimal(text)
            assert Decimal(stored).as_tuple().exponent <= Decimal(text).as_tuple().exponent


values = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text('1234567890"\\.'),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text('1"', max_size=20), inner, max_size=3)
    ),
    max_leaves=8,
)


@quickly
@given(values, st.integers(1, 40))
def test_only_long_json_numbers_are_quoted_wherever_the_text_is_cut(value, size):
    text = json.dumps([value, 10**30, "9" * 30])
    pieces = (text[at : at + size] for at in range(0, len(text), size))
    expected = json.loads(
        text, parse_int=lambda digits: int(digits) if -(2**63) <= int(digits) < 2**63 else digits
    )
    assert json.loads("".join(with_long_numbers_quoted(pieces))) == expected
