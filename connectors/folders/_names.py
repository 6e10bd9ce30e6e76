"""What a file's name says: whether it is wanted, and its marker, ordering key and content type."""

import fnmatch
import mimetypes
import os
import re
from collections.abc import Callable, Collection, Iterable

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
SYSTEM_FOLDERS = ("lost+found", "@eaDir", "#recycle", "$RECYCLE.BIN", "System Volume Information", "__MACOSX")

_LEFT = "left by an operating system, by its name"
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
    def __init__(self, settings: FolderSettings, state: str | None = None) -> None:
        """`state` is the state directory's name, if that lies below the root."""
        self.has_subfolders = settings.recursive
        self._settings = settings
        self._state = state
        self._included = _matcher(settings.include)
        self._excluded = _matcher(settings.exclude)
        self._system = _any_of(SYSTEM_FOLDERS if settings.default_excludes else (), re.IGNORECASE)
        self._temporary = _any_of(TEMPORARY if settings.default_excludes else (), re.IGNORECASE)
        self._litter = _any_of(LITTER if settings.default_excludes else (), re.IGNORECASE)
        self._order_by = re.compile(settings.order_by) if settings.order_by else None
        self._marker = settings.marker
        self._markers = re.compile(".+".join(map(re.escape, re.split(r"\{\w+\}", self._marker or "/"))), re.S)
        given = settings.content_type or {}
        by_glob = {"*": given} if isinstance(given, str) else given
        self._content_types = [(_matcher([glob]), content_type) for glob, content_type in by_glob.items()]
        # Python's own table, so that every machine guesses alike.
        self._by_ending = mimetypes.MimeTypes().types_map[True] | _FURTHER_TYPES

    @property
    def markers_are_shared(self) -> bool:
        return "{stem}" in (self._marker or "")

    def why_ignored(self, name: str) -> str | None:
        return self._why_excluded(name) or (None if self._included(name) else "does not match source.include")

    def why_not_entered(self, folder: str) -> str | None:
        if folder == self._state:
            return "the state directory"
        if self._settings.is_archive(folder):
            return "the archive"
        return _LEFT if self._system.match(_last(folder)) else self._why_excluded(folder)

    def is_marker(self, name: str) -> bool:
        return bool(self._marker and self._markers.fullmatch(_last(name)))

    def marker_for(self, name: str) -> str | None:
        if not self._marker:
            return None
        folder, slash, file = name.rpartition("/")
        return folder + slash + self._marker.format(name=file, stem=os.path.splitext(file)[0])

    def key(self, name: str) -> str | None:
        """The file's ordering key. All names that `order_by` does not match share one key."""
        if not self._order_by:
            return None
        match = self._order_by.search(name)
        return "/".join(match.groups("") or [match[0]]) if match else ""

    def claim_key(self, name: str) -> str:
        """Assigns a file to a replica, so that files with one ordering key or marker stay together."""
        if (key := self.key(name)) is not None:
            return key
        return name if self.is_marker(name) else self.marker_for(name) or name

    def content_type(self, name: str) -> str | None:
        for matches, content_type in self._content_types:
            if matches(name):
                return content_type
        return self._by_ending.get(os.path.splitext(name)[1].lower())

    def _why_excluded(self, name: str) -> str | None:
        if self._temporary.match(last := _last(name)):
            return "hidden or temporary, by its name"
        if self._litter.match(last):
            return _LEFT
        return "matches source.exclude" if self._excluded(name) else None


def _last(name: str) -> str:
    return name.rpartition("/")[2]


def _matcher(globs: Collection[str]) -> Callable[[str], bool]:
    """A glob with a slash matches the whole path: `*` stays within a folder, and `**` spans any number."""
    for_last = _any_of(glob for glob in globs if "/" not in glob)
    for_whole = [
        [None if part == "**" else _any_of([part]) for part in glob.strip("/").split("/")]
        for glob in globs
        if "/" in glob
    ]
    return lambda name: (
        bool(for_last.match(_last(name))) or any(_fits(glob, name.split("/")) for glob in for_whole)
    )


def _fits(glob: list[re.Pattern[str] | None], parts: list[str]) -> bool:
    if not glob:
        return not parts
    if first := glob[0]:
        return bool(parts and first.match(parts[0])) and _fits(glob[1:], parts[1:])
    return any(_fits(glob[1:], parts[skipped:]) for skipped in range(len(parts) + 1))


def _any_of(globs: Iterable[str], flags: int = 0) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)", flags)
