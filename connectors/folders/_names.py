"""What a file's name says: whether it is wanted, and its marker, ordering key and content type."""

import fnmatch
import mimetypes
import os
import re
from collections.abc import Iterable

from connectors.folders._settings import FolderSettings

TEMPORARY = (
    ".*",
    "~$*",
    "*~",
    "*.tmp",
    "*.temp",
    "*.part",
    "*.partial",
    "*.filepart",
    "*.crdownload",
    "*.swp",
    "#*#",
)
LITTER = (
    "Thumbs.db",
    "Thumbs.db?encryptable",
    "ehthumbs.db",
    "ehthumbs_vista.db",
    "desktop.ini",
    "*Zone.Identifier",
    "Icon\r",
    "Icon\uf00d",  # The same, as macOS spells it over SMB.
    "*@SynoEAStream",
    "*@SynoResource",
)
DEFAULT_EXCLUDES = TEMPORARY + LITTER

_OFFICE = "application/vnd.openxmlformats-officedocument"
_FURTHER_TYPES = {
    **dict.fromkeys((".ndjson", ".jsonl"), "application/x-ndjson"),
    **dict.fromkeys((".gz", ".tgz"), "application/gzip"),
    **dict.fromkeys((".yaml", ".yml"), "application/yaml"),
    ".bz2": "application/x-bzip2",
    ".xz": "application/x-xz",
    ".zst": "application/zstd",
    ".7z": "application/x-7z-compressed",
    ".parquet": "application/vnd.apache.parquet",
    ".geojson": "application/geo+json",
    ".toml": "application/toml",
    ".md": "text/markdown",
    ".webp": "image/webp",
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".odt": "application/vnd.oasis.opendocument.text",
    ".ods": "application/vnd.oasis.opendocument.spreadsheet",
}


class Names:
    def __init__(self, settings: FolderSettings) -> None:
        self._included = _any_of(settings.include)
        self._excluded = _any_of(settings.exclude)
        self._temporary = _any_of(TEMPORARY if settings.default_excludes else (), re.IGNORECASE)
        self._litter = _any_of(LITTER if settings.default_excludes else (), re.IGNORECASE)
        self._order_by = re.compile(settings.order_by) if settings.order_by else None
        self._marker = settings.marker
        self._markers = re.compile(".+".join(map(re.escape, re.split(r"\{\w+\}", self._marker or "/"))), re.S)
        given = settings.content_type or {}
        by_glob = {"*": given} if isinstance(given, str) else given
        self._content_types = [(_any_of([glob]), content_type) for glob, content_type in by_glob.items()]
        # Python's own table, so that every machine guesses alike.
        self._by_ending = mimetypes.MimeTypes().types_map[True] | _FURTHER_TYPES

    @property
    def markers_are_shared(self) -> bool:
        return "{stem}" in (self._marker or "")

    def why_ignored(self, name: str) -> str | None:
        if self._temporary.match(name):
            return "hidden or temporary, by its name"
        if self._litter.match(name):
            return "left by an operating system, by its name"
        if self._excluded.match(name):
            return "matches source.exclude"
        return None if self._included.match(name) else "does not match source.include"

    def is_marker(self, name: str) -> bool:
        return self._markers.fullmatch(name) is not None

    def marker_for(self, name: str) -> str | None:
        return self._marker and self._marker.format(name=name, stem=os.path.splitext(name)[0])

    def key(self, name: str) -> str | None:
        """Its ordering key. Names that the pattern does not match share one."""
        if not self._order_by:
            return None
        match = self._order_by.search(name)
        return "/".join(match.groups("") or [match[0]]) if match else ""

    def content_type(self, name: str) -> str | None:
        for glob, content_type in self._content_types:
            if glob.match(name):
                return content_type
        return self._by_ending.get(os.path.splitext(name)[1].lower())


def _any_of(globs: Iterable[str], flags: int = 0) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)", flags)
