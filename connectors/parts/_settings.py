"""The `[parts]` table."""

import re
from typing import Literal, Self

from pydantic import ByteSize, Field, field_validator, model_validator

from connectors.contract import Section, SettingError, Size
from connectors.parts._kinds import packing_of

_FORMATS = ("lines", "csv", "json", "xml")
_NEEDS_SPLIT = {"batch": _FORMATS, "encoding": _FORMATS, "at": ("json", "xml"), "separator": ("csv",)}
_NEEDS_UNPACK = ("max_depth", "max_members", "max_expansion")


class PartsSettings(Section):
    unpack: bool = False
    """Whether to send what is in a gzip, bzip2, xz, zip or tar archive, which is known by its name's
    ending."""
    split: Literal["lines", "csv", "json", "xml"] | None = None
    """The format by which each message, or each member of an archive, is split into records."""
    batch: int = Field(default=1, ge=1)
    """How many records go in one part. A batch also ends before it would pass the ceiling, or 8 MiB."""
    at: str | None = Field(default=None, min_length=1)
    """Where the records are. JSON: the array's path, such as `data.orders`. XML: the element's name.
    Default: the top-level array, or the root element's children."""
    encoding: str | None = None
    """The text's encoding, such as `cp1252` or `utf-16`. Default: UTF-8, or what an XML document declares."""
    separator: str | None = None
    """The character between the fields of a CSV record. Default: as the `sep=` line or the header has it."""
    empty: Literal["keep", "drop"] = "keep"
    """What becomes of a message in which no record is found, such as a CSV file of one row. `"keep"` passes a
    file over, and parks anything else. `"drop"` settles it, with an event.
    """
    max_record: Size = ByteSize(16 * 1024 * 1024)
    """The size of the largest record, or of the largest member that is not split."""
    max_depth: int = Field(default=3, ge=1, le=16)
    """How many archives deep a member may lie. A `.tar.gz` counts as one."""
    max_members: int = Field(default=10_000, ge=1)
    """How many entries an archive may have, with its folders and those of the archives in it."""
    max_expansion: int = Field(default=200, ge=1)
    """How many times its own size an archive may unpack to. 32 MiB is always allowed."""

    def applies_to(self, name: str | None, content_type: str | None) -> bool:
        """Whether such a message is taken apart at all."""
        return self.split is not None or (self.unpack and packing_of(name, content_type) is not None)

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            "\n".encode("utf-8" if encoding is None else encoding)
        except (LookupError, ValueError):
            remedy = 'Use a name such as "utf-8", "cp1252" or "utf-16".'
            raise SettingError("is no known text encoding", remedy) from None
        return encoding

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, separator: str | None) -> str | None:
        if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
            raise SettingError(
                "cannot separate fields",
                'Use one ASCII character, such as ";". A tab is "\\t", in double quotes.',
            )
        return separator

    @field_validator("max_record")
    @classmethod
    def _check_record_limit(cls, limit: ByteSize) -> ByteSize:
        if limit < 1:
            raise SettingError("allows no record", 'Use a size such as "16MiB".')
        return limit

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        for key, formats in _NEEDS_SPLIT.items():
            if self._is_changed(key) and self.split not in formats:
                choices = " or ".join(f'"{each}"' for each in formats)
                raise SettingError("has no effect", f"Set split to {choices}, or remove it.", key=key)
        for key in _NEEDS_UNPACK:
            if self._is_changed(key) and not self.unpack:
                raise SettingError("has no effect", "Set unpack = true, or remove it.", key=key)
        if self._is_changed("max_record") and not (self.unpack or self.split):
            remedy = 'Set unpack = true, or split to a format such as "csv", or remove [parts].'
            raise SettingError("takes nothing apart", remedy)
        if self.split == "xml" and self.at and not re.fullmatch(r"[^\s/<>@*\[\]{}]+", self.at):
            raise SettingError("is no element's name", 'Give the name alone, such as "order".', key="at")
        return self

    def _is_changed(self, key: str) -> bool:
        return bool(getattr(self, key) != type(self).model_fields[key].default)
