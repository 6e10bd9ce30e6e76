"""Any bytes from a source travel safely in a header."""

import hashlib
import re
from urllib.parse import unquote_to_bytes

from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway_client import printable, wire_identity
from gateway_client._message import content_disposition, header_value, valid_content_type

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
awkward = st.lists(st.sampled_from([b"%", b"20", b" ", b"\r\n", b'"', b"\\", b"\xc3", b"\xa9", b"a", b"\0"]))
any_bytes = st.binary(max_size=400) | st.text().map(str.encode) | awkward.map(b"".join)


def as_name(raw):
    return raw.decode("utf-8", "surrogateescape")


@seeded
@given(any_bytes)
def test_a_header_value_is_visible_ascii_that_decodes_to_its_bytes_so_no_two_collide(raw):
    value = header_value(as_name(raw))

    assert re.fullmatch("[!-~]*", value)
    assert unquote_to_bytes(value) == raw


@seeded
@given(any_bytes)
@example(b"a" * 255)
@example(b"a" * 256)
@example(b"\xff" * 85)
@example(b"\xff" * 86)
def test_an_identity_is_encoded_or_above_255_bytes_replaced_by_its_sha256(raw):
    length = sum(1 if 0x21 <= byte <= 0x7E and byte != ord("%") else 3 for byte in raw)
    identity = wire_identity(as_name(raw))

    if length <= 255:
        assert (len(identity), unquote_to_bytes(identity)) == (length, raw)
    else:
        assert identity == hashlib.sha256(raw).hexdigest()


@seeded
@given(any_bytes)
def test_a_files_name_can_be_read_back_from_its_header(raw):
    header = content_disposition(as_name(raw))

    parts = re.fullmatch(
        r"""attachment; filename="([ !#-\[\]-~]*)"(?:; filename\*=UTF-8''([\w%.~-]+))?""", header
    )
    assert unquote_to_bytes(parts[2] or parts[1]) == raw


@seeded
@given(st.sampled_from(["", "text/", "text/csv", "text/csv; charset="]), any_bytes)
@example("text/", b"a" * 10_000)
def test_a_content_type_is_kept_if_valid_and_always_fits_a_header(start, raw):
    claimed = start + as_name(raw)
    sent = valid_content_type(claimed)

    assert sent in (claimed.strip(), "application/octet-stream")
    assert re.fullmatch("[!-~]+/[ -~]*[!-~]", sent)
    assert len(sent) < 500
    assert valid_content_type("text/csv; charset=utf-8") == "text/csv; charset=utf-8"


@seeded
@given(any_bytes)
def test_any_text_can_be_made_one_printable_line(raw):
    text = as_name(raw)

    assert printable(text).isprintable()
    assert (printable(text) == text) == text.isprintable()
