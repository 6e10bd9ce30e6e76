"""Members' names and types, and the stream's own failures."""

import errno
import gzip
import io
import tarfile
import zipfile

import pytest

from tests.parts.splitting import ENDINGS, bodies, packed, parts, refusal, tarred, zipped


def test_nested_members_are_named_by_their_path():
    inner = packed(".tar.gz", {"./b/c.csv.gz": gzip.compress(b"1")})
    archive = zipped({"d/": b"", "d\\a.json": b"2", "in.tgz": inner, "__MACOSX/._a": b"3", ".DS_Store": b"4"})
    found = [(part.member, part.body, part.content_type) for part in parts(archive, "A.ZIP", unpack=True)]
    assert found == [("d/a.json", b"2", "application/json"), ("in.tgz/b/c.csv", b"1", "text/csv")]


def test_members_of_one_name_get_different_numbers():
    archive = tarred({"a": b"1\n2\n", "./a": b"3\n"})
    found = [(part.member, part.first) for part in parts(archive, "a.tar", unpack=True, split="lines")]
    assert found == [("a", 1), ("a", 2), ("a", 3)]


def test_a_tar_name_in_another_encoding_gains_no_folder():
    archive = tarred({"café.csv": b"1"}, format=tarfile.GNU_FORMAT, encoding="latin-1")
    assert [part.member for part in parts(archive, "a.tar", unpack=True)] == ["caf\ufffd.csv"]


def test_the_content_type_counts_only_without_a_name():
    archive, options = gzip.compress(b"1"), {"unpack": True, "content_type": "application/gzip"}
    assert bodies(archive, None, **options) == [b"1"]
    assert bodies(archive, "a.bin", **options) == [archive]


def test_a_link_is_refused():
    link = tarfile.TarInfo("link")
    link.type, link.linkname = tarfile.SYMTYPE, "a"
    before, error = refusal(tarred({"a": b"1", link: b""}), "a.tar", unpack=True)
    assert (before, error.member, error.cause) == ([], "link", "it is a link, or otherwise no plain file")


def test_a_zip_method_that_cannot_be_bounded_is_refused():
    _, error = refusal(zipped({"a": b"1"}, zipfile.ZIP_BZIP2), "a.zip", unpack=True)
    assert (error.member, error.cause) == ("a", "zip's compression method 12 is not supported")


def test_an_empty_zip_has_no_parts():
    assert parts(zipped({}), "a.zip", unpack=True) == []


def test_a_member_that_is_not_split_has_a_limit():
    before, error = refusal(zipped({"a": b"12", "b": b"123"}), "a.zip", unpack=True, max_record=2)
    assert (before, error.member, error.cause) == ([b"12"], "b", "it has more than 2 bytes")


class Failing(io.BytesIO):
    def __init__(self, data, good_reads):
        super().__init__(data)
        self.reads_left = good_reads
        self.error = OSError(errno.EIO, "the mount is gone")

    def read(self, size):
        self.reads_left -= 1
        if self.reads_left < 0:
            raise self.error
        return super().read(size)


@pytest.mark.parametrize("ending", ["", *ENDINGS])
def test_an_error_of_the_stream_passes_unchanged_from_any_read(ending):
    data = packed(ending, {"a": b"1\n2\n"}) if ending else b"1\n2\n"
    options = {"name": f"a{ending}", "unpack": True, "split": "lines"}
    healthy = Failing(data, 1000)
    assert bodies(healthy, **options) == [b"1\n", b"2\n"]
    assert not healthy.closed
    for good_reads in range(1000 - healthy.reads_left):
        stream = Failing(data, good_reads)
        with pytest.raises(OSError, match="the mount is gone") as caught:
            bodies(stream, **options)
        assert caught.value is stream.error
