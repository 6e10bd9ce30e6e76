"""Calls the library as the runtime does, and packs archives for it with the standard library."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pytest

from connectors.parts import PartsError, PartsSettings, parts_of

COMPRESSORS = {
    ".gz": lambda data: gzip.compress(data, mtime=0),
    ".bz2": lambda data: bz2.compress(data, 1),
    ".xz": lambda data: lzma.compress(data, preset=0),
}
CONTAINERS = (".zip", ".tar", ".tar.gz", ".tar.bz2", ".tar.xz")
ENDINGS = (*COMPRESSORS, *CONTAINERS)


def each_part(source, name="a", *, content_type=None, batch=1, ceiling=None, **settings):
    stream = io.BytesIO(source) if isinstance(source, bytes) else source
    return parts_of(stream, name, content_type, PartsSettings(**settings), batch=batch, ceiling=ceiling)


def parts(source, name="a", **options):
    return list(each_part(source, name, **options))


def bodies(source, name="a", **options):
    return [part.body for part in each_part(source, name, **options)]


def refusal(source, name="a", **options):
    """The bodies that came before the error, and the error."""
    before = []
    with pytest.raises(PartsError) as caught:
        before.extend(part.body for part in each_part(source, name, **options))
    return before, caught.value


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return buffer.getvalue()


def tarred(members, **options):
    """A member's name may be a whole header."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", **options) as archive:
        for name, data in members.items():
            header = tarfile.TarInfo(name) if isinstance(name, str) else name
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return buffer.getvalue()


def packed(ending, members):
    """A mere compression takes one member, whose name is lost."""
    if ending == ".zip":
        return zipped(members)
    (data,) = members.values() if ending in COMPRESSORS else [tarred(members)]
    return COMPRESSORS.get(ending.removeprefix(".tar"), bytes)(data)
