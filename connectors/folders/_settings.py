"""The `[source]` keys that every type of folder has."""

import posixpath
import re
from abc import abstractmethod
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from connectors.contract import Duration, Moment, Period, SettingError, SourceSettings, TextList
from gateway_client.template import BUILT_IN, OF_A_FILE, Lookup, PathTemplate

_MARKER = re.compile(r"[^{}/]*\{(name|stem)\}[^{}/]*")
_CONTENT_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+( *;[ -~]*)?", re.ASCII)


class FolderSettings(SourceSettings):
    has_stamps: ClassVar[bool] = False
    """Whether a folder's `Subfolder.stamp` shows when names are added or removed."""
    outage_remedy: ClassVar[str] = "Check the server, the way to it, and this account's rights"

    path: Any
    recursive: bool = False
    """Whether its subfolders are read too, up to 32 deep. Links to folders are not followed."""
    poll_interval: Period = 1
    """How often to look for new files."""
    min_age: Duration = 1
    """How long a file's size and times must have stood still."""
    after: Literal["keep", "delete", "move"] = "keep"
    """What becomes of a file once it is accepted."""
    move_to: Any = None
    keep_for: Period | None = None
    """How long a moved file stays in `move_to`. Only files that this connector moved are removed."""
    ignore_before: Moment | None = None
    """Files with an older mtime are ignored. In UTC, unless it has an offset."""
    include: TextList = Field(default=["*"], min_length=1)
    """Globs for the names to send. Case counts. One with a slash is for the path below `path`."""
    exclude: TextList = Field(default=[])
    """Globs for files and subfolders to ignore, beside the default ones."""
    default_excludes: bool = True
    """Whether to ignore these names, in any case: `.*`, `~$*`, `*~`, `*.tmp`, `*.temp`, `*.part`,
    `*.partial`, `*.filepart`, `*.crdownload`, `*.swp` and `#*#`; and what operating systems leave, such as
    `Thumbs.db` and `desktop.ini`."""
    order_by: str | None = None
    """A regular expression, such as `'^([^_]+)_'`. Files whose names agree in its groups, or else in its
    whole match, go one after another; others go side by side."""
    match: str | None = None
    """A regular expression on a file's path below `path`, such as `'^(?P<partner>[^_]+)_'`. Its named
    groups become placeholders for templates."""
    marker: str | None = None
    """A marker file that must exist before a file is sent, such as `"{name}.done"` or `"{stem}.ok"`."""
    content_type: str | dict[str, str] | None = None
    """A content type, or a table such as `{ "*.edi" = "application/edifact" }`, where the first match wins.
    Default: guessed from the name's ending, else `application/octet-stream`."""
    oversize: Literal["skip", "hold", "reference"] = "skip"
    """For a file over the ceiling: pass it over (`skip`), hold it, or send a reference to it."""
    send_empty: bool = False
    """Whether an empty file is sent, rather than taken for a placeholder."""
    mtime_resolution: Literal["second", "nanosecond"] = "second"
    """How exact the mtime in an identity is."""
    identity_root: str | None = None
    """Replaces `path` in identities and the ledger, so that they survive a change of the folder's address."""
    forget_after: Duration = 7 * 24 * 3600
    """How long the ledger remembers a kept file after it has gone."""
    timeout: Period = 15
    """The deadline for one call to the folder, or for each piece of a file or a listing."""
    connections: int = Field(default=32, ge=1, le=256)
    """How many calls to the folder may be under way at once."""
    max_entries: int = Field(default=5_000_000, ge=1)
    """The most names that a listing may have."""
    listing_timeout: Period = 600
    """The deadline for listing the folder and all its subfolders."""

    @property
    @abstractmethod
    def location(self) -> str:
        """The folder's path or URL, with no secret."""

    @cached_property
    def root(self) -> str:
        """What an identity begins with."""
        return (self.identity_root or self.location).rstrip("/")

    def path_of(self, name: str) -> str:
        """The server's path for a name below the root. An archived file's name is "/" + its path."""
        return name[1:] if name.startswith("/") else self.prefix + name

    @cached_property
    def prefix(self) -> str:
        return f"{str(self.path).rstrip('/')}/"

    @property
    def placeholders(self) -> Collection[str]:
        return OF_A_FILE.union(re.compile(self.match or "").groupindex)

    @cached_property
    def archive(self) -> PathTemplate | None:
        return PathTemplate(Path("/", self.move_to), self.placeholders) if self.move_to else None

    @cached_property
    def archive_base(self) -> str:
        """The part of `move_to` that has no placeholder."""
        return self._as_written(self.archive.base) if self.archive else ""

    @cached_property
    def unsorted(self) -> str:
        """Where a file goes whose values for `move_to` are not known."""
        if not self._is_archive_at_the_root:
            return self.archive_base
        return posixpath.join(self.archive_base, self._archive_name() or "unsorted")

    def archive_folder(self, lookup: Lookup) -> str:
        assert self.archive
        return self._as_written(self.archive.fill(lookup))

    def is_archive(self, folder: str) -> bool:
        """Whether this subfolder is the archive. Ignores case, as some servers do."""
        if self._is_archive_at_the_root:
            return folder.rpartition("/")[2].casefold() == self._archive_name().casefold()
        return posixpath.normpath(self.path_of(folder)).casefold() == self.archive_base.casefold()

    def would_scan(self, path: str) -> bool:
        """Whether the files in the folder at this path are read."""
        below = posixpath.relpath(f"/{path.lstrip('/')}", f"/{self.prefix.lstrip('/')}").split("/")
        if below[0] in (".", "..") or not self.recursive:
            return below == ["."]
        return not any(self.is_archive("/".join(below[: end + 1])) for end in range(len(below)))

    def values_in(self, filename: str) -> dict[str, str]:
        match = self.match and re.search(self.match, filename)
        return {group: text for group, text in match.groupdict().items() if text is not None} if match else {}

    def templates(self) -> dict[str, str]:
        return {"move_to": str(self.move_to)} if "{" in str(self.move_to) else {}

    def _archive_name(self) -> str:
        """The first fixed folder name after the placeholders: `done` for a `move_to` of `PATH/{dir}/done`."""
        if not (self.archive and self.recursive):
            return ""
        segments = self.archive.template.segments()[len(self.archive.base.parts) :]
        return next((segment.text for segment in segments if not segment.names), "")

    @property
    def _is_archive_at_the_root(self) -> bool:
        return self.archive_base == posixpath.normpath(self.prefix)

    def _as_written(self, path: Path) -> str:
        """Makes the path relative again if `move_to` is: a `PathTemplate` is always absolute."""
        return posixpath.normpath(str(path) if str(self.move_to).startswith("/") else f".{path}")

    @model_validator(mode="after")
    def _check_archive(self) -> Self:
        if self.after == "move" and not self.move_to:
            raise SettingError("is missing", 'With after = "move", say where to.', key="move_to")
        for key in ("move_to", "keep_for"):
            if getattr(self, key) and self.after != "move":
                raise SettingError("has no effect", 'Set after = "move", or remove it.', key=key)
        if self.archive and self._is_archive_at_the_root:
            if not self.archive.template.names:
                raise SettingError("is the directory being polled", "Choose another.", key="move_to")
            if self.recursive and not self._archive_name():
                remedy = 'Give it a folder with a fixed name, as in "archive/{date}".'
                raise SettingError("would be read again, with the other subfolders", remedy, key="move_to")
        return self

    @model_validator(mode="after")
    def _check_slashes(self) -> Self:
        for key in ("include", "exclude"):
            for glob in getattr(self, key):
                if "/" in glob and not self.recursive:
                    remedy = "To read subfolders, set recursive = true."
                    raise SettingError(f"{glob!r} would match no name", remedy, key=key)
        return self

    @field_validator("match")
    @classmethod
    def _check_match(cls, pattern: str | None) -> str | None:
        example = "For all before the first _, write '^(?P<partner>[^_]+)_'."
        try:
            groups = re.compile(pattern or "").groupindex
        except (re.error, OverflowError) as error:
            raise SettingError(f"is not a regular expression ({error})", example) from None
        if pattern is not None and not groups:
            raise SettingError(
                "has no named group, and so no effect", f"{example} To choose files, set include."
            )
        if taken := {*BUILT_IN, "flow"}.intersection(groups):
            raise SettingError(f"{min(taken)} is a placeholder already", "Give the group another name.")
        return pattern

    @field_validator("include", "exclude")
    @classmethod
    def _check_globs(cls, globs: list[str]) -> list[str]:
        for glob in globs:
            if glob != glob.strip():
                raise SettingError(f"{glob!r} has a space at one end", 'Remove it, or write it as "[ ]".')
            if re.search(r"[,;|] *\*|\{.*,.*\}", glob):
                raise SettingError(
                    f"{glob!r} would match no name",
                    'Give one glob for each kind of name: ["*.xml", "*.csv"].',
                )
        return globs

    @field_validator("order_by")
    @classmethod
    def _check_order_by(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except (re.error, OverflowError) as error:
            raise SettingError(
                f"is not a regular expression ({error})", "For all before the first _, write '^([^_]+)_'."
            ) from None
        return pattern

    @field_validator("marker")
    @classmethod
    def _check_marker(cls, marker: str | None) -> str | None:
        if marker is not None and (not _MARKER.fullmatch(marker) or marker in ("{name}", "{stem}")):
            raise SettingError("is not a marker's pattern", 'Write it as "{name}.done" or "{stem}.done".')
        return marker

    @field_validator("content_type", mode="before")
    @classmethod
    def _check_content_types(cls, given: object) -> object:
        for value in given.values() if isinstance(given, dict) else [] if given is None else [given]:
            if not (isinstance(value, str) and _CONTENT_TYPE.fullmatch(value)):
                raise SettingError(
                    f"{value!r} is not a content type", 'Write "text/csv", or { "*.csv" = "text/csv" }.'
                )
        return given
