"""Each format's rules, on files as people and spreadsheets save them."""

import pytest

from tests.parts.splitting import bodies, parts, refusal

XML = b'<?xml version="1.0" encoding="UTF-8"?>\n'


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        pytest.param(b"\xef\xbb\xbfa,b\r\n1,2", [b"a,b\r\n1,2"], id="BOM"),
        pytest.param(b'sep=;\na;b\n1,5;"x\ny"\n', [b'a;b\n1,5;"x\ny"\n'], id="sep line"),
        pytest.param(b"\n,,\na,b\n\n1,2\n \n", [b"a,b\n1,2\n"], id="blank rows"),
        pytest.param(b"a,b\n,\n", [b"a,b\n,\n"], id="empty fields"),
        pytest.param(b"a\tb\n\t\n\n", [b"a\tb\n\t\n"], id="empty fields between tabs"),
        pytest.param(b'a,b\n5" pipe,1\n6",2\n', [b'a,b\n5" pipe,1\n', b'a,b\n6",2\n'], id="inches"),
        pytest.param(b'a, b\n1, "x\ny"\n', [b'a, b\n1, "x\ny"\n'], id="space after the separator"),
        pytest.param(b"a,b,\n1,2,\n", [b"a,b,\n1,2,\n"], id="trailing separator"),
        pytest.param(b"a,b\n,$\nTotal\n", [b"a,b\n,$\n", b"a,b\nTotal\n"], id="units and total"),
        pytest.param(b'a\n1\n\n"2,5"\n', [b"a\n1\n", b'a\n"2,5"\n'], id="one column"),
        pytest.param(b"a,b\n", [], id="header only"),
        pytest.param(b"", [], id="empty"),
    ],
)
def test_csv_records_keep_their_bytes(data, expected):
    assert bodies(data, split="csv") == expected


@pytest.mark.parametrize(
    "title", [b"Orders\n\n", b"Orders,,\n", b"```csv\n", b"# Exported: today\n# Source: shop\n# Rows: 1\n"]
)
def test_a_title_is_not_taken_for_the_header(title):
    before, error = refusal(title + b"id,name,note\n1,a,b\n", split="csv")
    assert before == []
    assert str(error) == (
        "line 1: the header names one column, but a row below it has several. "
        "Remove the title above the header, or set parts.separator."
    )


def test_a_stated_separator_lets_one_column_hold_commas():
    assert bodies(b"name\nDoe, Jane\n", split="csv", separator=";") == [b"name\nDoe, Jane\n"]


def test_a_long_single_column_keeps_every_row():
    data = b"id\n" + b"".join(b"%d\n" % number for number in range(50))
    assert bodies(data, split="csv", batch=50) == [data]


def test_json_values_keep_their_spelling():
    records = b'1.10,1E400,%b,{"a": 1, "a": "\\u00fc"}' % (b"9" * 5000)
    assert bodies(b"[ %b ]" % records, split="json", batch=4) == [b"[%b]" % records]


@pytest.mark.parametrize(
    ("data", "at", "line", "cause"),
    [
        (b"", None, 1, "the JSON document is empty"),
        (b"[1,\n2", None, 2, "the JSON document is truncated"),
        (b"[1,\nNaN]", None, 2, "the JSON is not valid: NaN and Infinity are not JSON"),
        (b"[1,\r\n]", None, 2, "the JSON is not valid: expected a value"),
        (b"[[1,\r]]", None, 2, "the JSON is not valid: expected a value"),
        (b"// note\n[1]", None, 1, "the JSON is not valid: expected ["),
        (b"[1]\n[2]", None, 2, "more follows the end of the JSON document"),
        (b'{"a": [1]}', None, 1, "the document is an object, not an array"),
        (b'{"a": [1]}', "b", 1, 'the document has no array at "b"'),
    ],
)
def test_bad_json_gives_no_short_batch(data, at, line, cause):
    before, error = refusal(data, split="json", at=at, batch=5)
    assert (before, error.line, error.cause) == ([], line, cause)


def test_xml_records_keep_the_tags_around_them_and_nothing_else():
    data = b'<r xmlns:p="urn:p"><head/><d n="1"><p:a/>text</d><d n="2"><a>x</a><p:a/></d></r>'
    assert bodies(data, split="xml", at="p:a", batch=2) == [
        XML + b'<r xmlns:p="urn:p"><d n="1"><p:a/></d><d n="2"><p:a/></d></r>'
    ]


def test_xml_is_read_as_it_declares_and_sent_as_utf8():
    data = '<?xml version="1.0" encoding="ISO-8859-1"?><r><a>ü</a></r>'.encode("latin-1")
    assert bodies(data, split="xml") == [XML + "<r><a>ü</a></r>".encode()]


@pytest.mark.parametrize(("data", "split"), [(b"<orders>\n</orders>", "xml"), (b'{"order": []}', "json")])
def test_an_export_of_nothing_has_no_parts(data, split):
    assert parts(data, split=split, at="order") == []


def test_a_misspelt_element_is_reported():
    _, error = refusal(b"<r><order/></r>", split="xml", at="Order")
    assert str(error) == 'line 1: the document has no element "Order". Correct parts.at.'


@pytest.mark.parametrize(
    ("split", "data", "first"),
    [
        ("lines", b"1\n2\nZ\xfcrich\n", b"1\n2\n"),
        ("csv", b"a,b\n1,2\nZ\xfcrich,3\n", b"a,b\n1,2\n"),
        ("json", b'[\n1,\n"Z\xfcrich"]', b"[1]"),
        ("xml", b"<r>\n<a/>\n<a>Z\xfcrich</a></r>", XML + b"<r><a/></r>"),
    ],
)
def test_another_encoding_is_not_guessed(split, data, first):
    before, error = refusal(data, split=split)
    assert (b"".join(before), error.line, error.cause) == (first, 3, "the text is not utf-8")
    assert "parts.encoding" in error.remedy


@pytest.mark.parametrize(("size", "count"), [(10, 3), (11, None)])
def test_the_limit_on_a_record_is_exact(size, count):
    data = b"1\n" + b"x" * (size - 1) + b"\n3\n"
    if count:
        assert len(parts(data, split="lines", max_record=10)) == count
    else:
        before, error = refusal(data, split="lines", max_record=10)
        assert (before, error.record, error.cause) == ([b"1\n"], 2, "a record has more than 10 bytes")
