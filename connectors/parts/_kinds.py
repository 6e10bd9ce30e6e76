"""What a name's ending, or a content type, says about the bytes."""

from functools import cache
from typing import Literal, NamedTuple

Compression = Literal["gzip", "bzip2", "xz"]


class Packing(NamedTuple):
    """The layers of one archive, from the outside in."""

    ending: str
    compression: Compression | None
    container: Literal["tar", "zip"] | None


_PACKINGS = {
    packing.ending: packing
    for packing in (  # The longer of two endings comes first.
        *(Packing(ending, "gzip", "tar") for ending in (".tar.gz", ".tgz")),
        *(Packing(ending, "bzip2", "tar") for ending in (".tar.bz2", ".tbz2", ".tbz")),
        *(Packing(ending, "xz", "tar") for ending in (".tar.xz", ".txz")),
        *(Packing(ending, "gzip", None) for ending in (".gz", ".gzip")),
        Packing(".bz2", "bzip2", None),
        Packing(".xz", "xz", None),
        Packing(".tar", None, "tar"),
        Packing(".zip", None, "zip"),
    )
}
_ENDINGS = {
    "application/gzip": ".gz",
    "application/x-gzip": ".gz",
    "application/x-bzip2": ".bz2",
    "application/x-xz": ".xz",
    "application/x-tar": ".tar",
    "application/x-compressed-tar": ".tar.gz",
    "application/x-bzip2-compressed-tar": ".tar.bz2",
    "application/x-xz-compressed-tar": ".tar.xz",
    "application/zip": ".zip",
    "application/x-zip-compressed": ".zip",
}
NDJSON = "application/x-ndjson"
UNKNOWN = "application/octet-stream"


def media_type(content_type: str | None) -> str:
    return (content_type or "").partition(";")[0].strip().lower()


def packing_of(name: str | None, content_type: str | None = None) -> Packing | None:
    """Decides by the name's ending, or by the content type if there is no name."""
    lowered = name.lower() if name else _ENDINGS.get(media_type(content_type), "")
    return next((packing for ending, packing in _PACKINGS.items() if lowered.endswith(ending)), None)


def content_type_of(name: str) -> str:
    _, dot, ending = name.rpartition(".")
    return _types_by_ending().get(dot + ending.lower(), UNKNOWN)


@cache
def _types_by_ending() -> dict[str, str]:
    import mimetypes

    # Python's built-in table, so that every machine gives a part the same type.
    built_in = mimetypes.MimeTypes().types_map[True]
    return built_in | {".ndjson": NDJSON, ".jsonl": NDJSON, ".xml": "application/xml"}
