"""The `[source]` keys that every type of folder has."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import Literal

from pydantic import Field, field_validator

from connectors.contract import ConfigPath, Duration, Period, SettingError, SourceSettings, TextList
from gateway_client.template import BUILT_IN, OF_A_FILE, PathTemplate

_MARKER = re.compile(r"[^{}/]*\{(name|stem)\}[^{}/]*")
_CONTENT_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+( *;[ -~]*)?", re.ASCII)


class FolderSettings(SourceSettings):
    path: ConfigPath
    """The directory to poll. It must be readable at the start. Its subdirectories are not read."""
    poll_interval: Period = 1
    """How often to look for new files."""
    min_age: Duration = 1
    """How long a file's size, mtime and ctime must have stood still."""
    after: Literal["keep", "delete", "move"] = "keep"
    """What becomes of a file once it is accepted."""
    move_to: ConfigPath | None = None
    """The folder where `after = "move"` puts files. It is created if its parent exists. A template, as in
    `archive/{date}`."""
    include: TextList = Field(default=["*"], min_length=1)
    """Globs for the names to send. Case counts."""
    exclude: TextList = Field(default=[])
    """Globs for names to leave alone, beside the default ones."""
    default_excludes: bool = True
    """Whether to leave these names alone, in any case: `.*`, `~$*`, `*~`, `*.tmp`, `*.temp`, `*.part`,
    `*.partial`, `*.filepart`, `*.crdownload`, `*.swp` and `#*#`; and what operating systems leave, such as
    `Thumbs.db` and `desktop.ini`."""
    order_by: str | None = None
    """A regular expression, such as `'^([^_]+)_'`. Files whose names agree in its groups, or else in its
    whole match, go one after another; others go side by side."""
    match: str | None = None
    """A regular expression on a file's name, such as `'^(?P<partner>[^_]+)_'`. Its named groups become
    placeholders for templates."""
    marker: str | None = None
    """A file waits until this one exists too, such as `"{name}.done"` or `"{stem}.ok"`."""
    content_type: str | dict[str, str] | None = None
    """A content type, or a table such as `{ "*.edi" = "application/edifact" }`, where the first match wins.
    Default: guessed from the name's ending, else `application/octet-stream`."""
    oversize: Literal["skip", "hold", "reference"] = "skip"
    """For a file over the ceiling: leave it and go on, hold the queue, or send a reference to it."""
    send_empty: bool = False
    """Whether an empty file is sent, rather than taken for a placeholder."""
    mtime_resolution: Literal["second", "nanosecond"] = "second"
    """How exact the mtime in an identity is."""
    identity_root: str | None = None
    """Stands for `path` in identities and the ledger, so that the directory can be mounted elsewhere."""
    forget_after: Duration = 7 * 24 * 3600
    """How long the ledger remembers a kept file after it has gone."""

    @property
    def root(self) -> str:
        return (self.identity_root or str(self.path)).rstrip("/")

    @property
    def placeholders(self) -> Collection[str]:
        return OF_A_FILE.union(re.compile(self.match or "").groupindex)

    @cached_property
    def archive(self) -> PathTemplate | None:
        return PathTemplate(self.move_to, self.placeholders) if self.move_to else None

    def values_in(self, filename: str) -> dict[str, str]:
        match = self.match and re.search(self.match, filename)
        return {group: text for group, text in match.groupdict().items() if text is not None} if match else {}

    def templates(self) -> dict[str, str]:
        return {"move_to": str(self.move_to)} if "{" in str(self.move_to) else {}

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
            if "/" in glob or re.search(r"[,;|] *\*|\{.*,.*\}", glob):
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
