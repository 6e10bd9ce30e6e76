"""From a parent to its parts. Parsers and decompressors are imported when they are first needed."""

import io
from collections.abc import Callable, Iterator
from typing import BinaryIO

from connectors.parts._batches import Batcher, Document
from connectors.parts._errors import PartsError, within
from connectors.parts._kinds import content_type_of, packing_of
from connectors.parts._part import Part
from connectors.parts._settings import PartsSettings
from connectors.parts._streams import Chunks, OutageError, Seekable


def parts_of(
    stream: BinaryIO,
    name: str | None,
    content_type: str | None,
    settings: PartsSettings,
    *,
    batch: int,
    ceiling: int | None,
) -> Iterator[Part]:
    """Deterministic: the same bytes and arguments give the same parts. `batch` overrides the setting.

    The stream is read from its start, and left open. An archive is read through once, to check it, before its
    first part. Bad input raises `PartsError`; an OSError of the stream passes unchanged.
    """
    if batch < 1:
        raise ValueError("batch must be 1 or more")
    next_record: dict[str, int] = {}
    try:
        for member, chunks, its_type in _members(Seekable(stream), name or "", content_type, settings):
            first = next_record.get(member, 1)
            with within(member):
                if settings.split:
                    document = _splitter(settings.split)(chunks, settings, its_type)
                    limit = settings.max_record
                    parts = Batcher(
                        document, member, first, batch=batch, ceiling=ceiling, limit=limit
                    ).parts()
                else:
                    parts = iter([Part(member, first, 1, _whole(chunks, settings.max_record), its_type)])
                for part in parts:
                    next_record[member] = part.first + part.count
                    yield part
                    del part  # Free this part before the next is built.
    except OutageError as outage:
        error = outage.error
    else:
        return
    raise error  # Raised outside the handler, so that the wrapper is not chained to it.


def _members(
    parent: Seekable, name: str, content_type: str | None, settings: PartsSettings
) -> Iterator[tuple[str, Chunks, str]]:
    """The name, bytes and content type of each member."""
    if settings.unpack and (packing := packing_of(name, content_type)):
        from connectors.parts._unpack import members_of

        for member in members_of(parent, name, packing, settings):
            yield member.name, member.chunks, content_type_of(member.name)
    else:
        yield "", parent.chunks(), content_type or content_type_of(name)


def _splitter(split: str) -> Callable[[Chunks, PartsSettings, str], Document]:
    if split == "csv":
        from connectors.parts._csv import split_csv

        return split_csv
    if split == "json":
        from connectors.parts._json import split_json

        return split_json
    if split == "xml":
        from connectors.parts._xml import split_xml

        return split_xml
    from connectors.parts._lines import split_lines

    return split_lines


def _whole(chunks: Chunks, limit: int) -> bytes:
    body = io.BytesIO()
    for chunk in chunks:
        if body.tell() + len(chunk) > limit:
            remedy = "Set parts.split to send it in records, or raise parts.max_record."
            raise PartsError(f"it has more than {limit:,} bytes", remedy)
        body.write(chunk)
    return body.getvalue()
