"""Under a cap on memory and time, bad input gets a message with its place, and no partial record."""

import gzip
import tarfile
import zipfile

import pytest

from tests.parts.capped import capped
from tests.parts.splitting import COMPRESSORS, ENDINGS, packed, tarred, zipped

MIB = 1024 * 1024
AGAIN = "Have it sent again, whole."
TOO_LONG = (
    "a record has more than 16,777,216 bytes. "
    "Raise parts.max_record, or check that parts.split names the right format."
)
XML = '<?xml version="1.0" encoding="UTF-8"?>\n'


@pytest.fixture
def split(tmp_path):
    def run(name, data, split="lines", **options):
        (tmp_path / name).write_bytes(data)
        outcome = capped(tmp_path / name, unpack=True, split=split, **options)
        assert [each.name for each in tmp_path.iterdir()] == [name]
        return outcome

    return run


def endless(start, filler, mebibytes=256):
    """As gzip streams in a row, which are quick to make, and larger than the cap once unpacked."""
    return gzip.compress(start) + gzip.compress(filler * (MIB // len(filler))) * mebibytes


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_truncated_archive(split, ending):
    archive = packed(ending, {"a.txt": b"".join(b"record %d\n" % number for number in range(60_000))})
    starts, _, message = split(f"a.txt{ending}", archive[: len(archive) * 2 // 3])
    assert starts == []
    if ending == ".zip":  # The names are in the part that is missing.
        assert message == f"the zip data is truncated or damaged, or is not zip at all. {AGAIN}"
    else:
        place, _, cause = message.partition(": ")
        assert 1 < int(place.removeprefix("a.txt, line ")) < 60_000
        assert cause.endswith(f" data is truncated. {AGAIN}")


def test_a_truncated_zip_does_not_pass_for_the_one_that_it_stores(split):
    archive = zipped({"inner.zip": zipped({"a": b"1\n"}), "b": b"2\n" * 500}, zipfile.ZIP_STORED)
    message = f"the zip data is truncated, or has other data before it. {AGAIN}"
    assert split("a.zip", archive[:-600]) == ([], 0, message)


def test_an_encrypted_member(split):
    archive = bytearray(zipped({"open.txt": b"1\n", "secret.txt": b"2\n"}))
    for signature, flags in ((b"PK\3\4", 6), (b"PK\1\2", 8)):
        archive[archive.rindex(signature) + flags] |= 1
    assert split("a.zip", archive) == ([], 0, "secret.txt: it is encrypted. Have it sent without a password.")


@pytest.mark.parametrize("ending", [*COMPRESSORS, ".zip", ".tar.gz"])
def test_an_archive_that_expands_past_the_limit(split, ending):
    mebibyte = b"x" * (MIB - 1) + b"\n"
    if ending in COMPRESSORS:
        archive = COMPRESSORS[ending](mebibyte) * 256
    else:
        archive = packed(ending, {"a": mebibyte * 40})
    starts, _, message = split(f"a{ending}", archive, max_expansion=50)
    place, _, cause = message.partition(": ")
    assert starts == []
    assert place in ("a, line 32", "a, line 33")
    assert cause == (
        "the archive expands to more than 50 times its size. If that is expected, raise parts.max_expansion."
    )


def test_the_limit_on_expansion_is_for_all_layers_together(split):
    inner = zipped({"a": b"\n" * MIB})
    archive = zipped({f"{number}.zip": inner for number in range(100)})
    starts, _, message = split("a.zip", archive)
    assert starts == []
    assert message.startswith("31.zip/a, line ")
    assert "expands to more than 200 times its size" in message


def test_archives_nested_too_deep(split):
    archive = b"1\n"
    for name in ("a.txt", "4.zip", "3.zip", "2.zip"):
        archive = zipped({name: archive})
    assert split("1.zip", archive) == (
        [],
        0,
        "2.zip/3.zip/4.zip: archives are nested more than 3 deep. "
        "Raise parts.max_depth, or have it packed with fewer layers.",
    )


@pytest.mark.parametrize(
    ("ending", "name"),
    [(".zip", "../up.txt"), (".tar", "a/../../up.txt"), (".zip", "..\\up.txt"), (".tar.gz", "/up.txt")],
)
def test_a_name_that_leads_out(split, ending, name):
    message = f'{name}: the name leads out of the archive. Pack it under a relative name without "..".'
    assert split(f"a{ending}", packed(ending, {"good.txt": b"1\n", name: b"2\n"})) == ([], 0, message)


def test_a_tar_header_that_claims_to_be_huge(split):
    header = tarfile.TarInfo("a")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 256 * MIB
    message = f"the tar data is truncated or damaged, or is not tar at all. {AGAIN}"
    assert split("a.tgz", endless(header.tobuf(), b"x"), max_expansion=10_000) == ([], 0, message)


@pytest.mark.parametrize(("pack", "name"), [(zipped, "a.zip"), (tarred, "a.tar")])
def test_too_many_members(split, pack, name):
    message = "the archive has more than 10 members. Raise parts.max_members, or send smaller archives."
    assert split(name, pack({str(each): b"1\n" for each in range(11)}), max_members=10) == ([], 0, message)


LAUGHS = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(9))


@pytest.mark.parametrize(
    "dtd", [f'[<!ENTITY e0 "ha">{LAUGHS}]', '[<!ENTITY e9 SYSTEM "a.zip">]', 'SYSTEM "a.zip"']
)
def test_xml_entities(split, dtd):
    archive = zipped({"a.xml": f"{XML}<!DOCTYPE r {dtd}>\n<r><a>&e9;</a></r>"})
    message = "a.xml, line 2: a DTD is not read, nor are its entities. Remove the DOCTYPE."
    assert split("a.zip", archive, "xml") == ([], 0, message)


def test_a_long_namespace_is_not_held_once_for_each_name(split):
    records = b"".join(b"<p:e%d/>" % number for number in range(9000))
    _, count, message = split("a", b'<r xmlns:p="%b">%b</r>' % (b"u" * MIB, records), "xml", batch=500)
    assert (count, message) == (9000, None)


@pytest.mark.parametrize(
    ("length", "count", "excess"),
    [(1, 60_000, "50,000 different names"), (MIB, 5, "2,000,000 characters in its different names")],
)
def test_ever_new_xml_names(split, length, count, excess):
    names = b"".join(b"<%b%d/>" % (b"e" * length, number) for number in range(count))
    message = f"line 1: the document has over {excess}. Have it sent as smaller documents."
    assert split("a", b"<r><a>%b</a></r>" % names, "xml") == ([], 0, message)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (b"3,c\n", 'a quote is not closed. Close it, and write a quote within a field as "".'),
        (b'3,"c"\n4,d\n', 'a quote is not closed. Close it, and write a quote within a field as "".'),
        (None, "a quote is not closed within 16,777,216 bytes. Close it, or raise parts.max_record."),
    ],
)
def test_an_unclosed_quote(split, rest, cause):
    start = b'id,note\n1,"two\nlines"\n2,"b\n'
    archive = gzip.compress(start + rest) if rest else endless(start, b"3,c\n")
    outcome = split("a.csv.gz", archive, "csv", max_expansion=10_000)
    assert outcome == (['id,note\n1,"two\nlines"\n'], 1, f"a.csv, line 4: {cause}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "start", "filler", "first"),
    [
        ("lines", b"1\n\n", b"x", "1\n"),
        ("csv", b"a,b\n1,2\n", b"x,", "a,b\n1,2\n"),
        ("json", b'[\n1,\n"', b"x", "[1]"),
        ("json", b"[\n1,\n[", b'"abcdefghijklm",', "[1]"),
        ("xml", b"<r>\n<a/>\n<a>", b"x", f"{XML}<r><a/></r>"),
        ("xml", b"<r>\n<a/>\n<!--", b"x", f"{XML}<r><a/></r>"),
    ],
)
def test_an_endless_line(split, format, start, filler, first):
    outcome = split("a.gz", endless(start, filler), format, max_expansion=10_000)
    assert outcome == ([first], 1, f"a, line 3: {TOO_LONG}")


@pytest.mark.parametrize(
    ("format", "opening", "what"), [("json", b"[", "values"), ("xml", b"<a>", "elements")]
)
def test_endless_nesting(split, format, opening, what):
    message = f"a, line 1: {what} are nested over 200 deep. Flatten them."
    assert split("a.gz", endless(b"", opening, 20), format) == ([], 0, message)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "template", "short", "count"),
    [
        ("lines", b"%b\n%b", b"ab\n", 3_000_001),
        ("csv", b'a,b\n"%b"\n%b', b"1,\n", 3_000_001),
        ("json", b'["%b",[%b1]]', b"{},", 2),
    ],
)
def test_short_records_after_a_long_one_are_not_all_held_at_once(split, format, template, short, count):
    data = template % (b"x" * (8 * MIB + 9), short * (2_700_000 if format == "json" else 3_000_000))
    assert split("a", data, format, batch=500)[1:] == (count, None)
